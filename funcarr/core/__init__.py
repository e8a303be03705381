"""Types, arrays, primitives, programs and the tracer that records them."""

from funcarr.core import demand as demand
from funcarr.core import tracing as tracing
