"""funcarr's exceptions, also under the names by which JAX programs catch them."""

from funcarr.core.errors import LeakedTracerError, TracerValueError

__all__ = ["LeakedTracerError", "TracerValueError"]

ConcretizationTypeError = TracerArrayConversionError = TracerValueError
TracerBoolConversionError = TracerIntegerConversionError = TracerValueError
UnexpectedTracerError = LeakedTracerError
