"""The small optimiser and layer libraries that JAX's examples use, on `optim` and `nn`."""

from funcarr.example_libraries import optimizers, stax

__all__ = ["optimizers", "stax"]
