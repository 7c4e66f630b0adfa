"""The one route from a cell to its outputs: data, fit, score."""
