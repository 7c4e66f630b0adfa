"""Smoothness-adaptive fits, and transfer from a source sample through an offset."""
