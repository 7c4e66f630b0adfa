"""The `statespace` method: exact in O(n) on a line, for kernels of Markov processes."""
