"""The experiments of Lin and Reimherr (2024): rates in Sobolev spaces, and transfer."""
