"""funcarr's exceptions, also under the names by which JAX programs catch them.

`ConcretizationTypeError` and the three `Tracer...ConversionError`s are `TracerValueError`, and
`UnexpectedTracerError` is `LeakedTracerError`.
"""

from funcarr.core.errors import LeakedTracerError, TracerValueError

__all__ = ["LeakedTracerError", "TracerValueError"]

ConcretizationTypeError = TracerArrayConversionError = TracerValueError
TracerBoolConversionError = TracerIntegerConversionError = TracerValueError
UnexpectedTracerError = LeakedTracerError
