"""Taylor mode, and other places from which JAX programs import funcarr's functions."""

from funcarr.transforms.callbacks import io_callback

__all__ = ["io_callback"]
