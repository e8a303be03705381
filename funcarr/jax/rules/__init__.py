"""A rule for each of JAX's own primitives. Where funcarr's answer would differ, it gives JAX's."""

from funcarr.jax.rules import arrays, callbacks, control, elementwise, linalg, random, reductions

__all__ = ["arrays", "callbacks", "control", "elementwise", "linalg", "random", "reductions"]
