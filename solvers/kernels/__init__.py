"""Kernels. A new one subclasses `Radial` or `InnerProduct` and gives its `profile`."""
