"""Chen, Liu, Suzuki and Cevher (2024): high-dimensional kernel methods under covariate shift."""
