"""autograd's name for the class of traced arrays."""

from funcarr.core.tracer import Tracer as ArrayBox

__all__ = ["ArrayBox"]
