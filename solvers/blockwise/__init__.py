"""The exact solution by conjugate gradients, on as many of K's tiles as fit and the rest remade."""
