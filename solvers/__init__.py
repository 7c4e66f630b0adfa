"""Kernel ridge regression on arrays."""
