"""Rates, bounds and comparisons: xarray in, xarray out."""
