"""The `fourier` method: a stationary kernel on a regular grid of frequencies, in d ≤ 3.

After Greengard, Rachh and Barnett, "Equispaced Fourier representations for efficient Gaussian
process regression from a billion data points". The rows are read twice, for their box and for one
non-uniform FFT, and nothing after that depends on n.

Throughout, lengths are in length scales, the weights sum to 1, and σ = nλ/Σw.
"""
