"""Importance weights from unlabelled target rows, and the ridge regression that uses them."""
