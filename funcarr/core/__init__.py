"""Types, arrays, primitives, programs and the tracer that records them."""

from funcarr.core.tracer import Tracer

__all__ = ["Tracer"]
