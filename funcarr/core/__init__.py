"""Types, arrays, primitives, programs and the tracer that records them."""
