"""Random keys. JAX's own lowering rules say how seeds, splits and bits come from the cipher."""

import numpy as np
from jax.extend.core import JaxprEqn

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import UINT64, NDArray, Shape
from funcarr.jax.translation import rule
from funcarr.lax.promotion import aligned
from funcarr.primitives.elementwise import elementwise
from funcarr.random.threefry import rounds
from funcarr.scalar import expr
from funcarr.scalar.expr import Expr
from funcarr.scalar.routine import Routine


@Routine
def threefry(*words: Expr) -> Expr:
    x, y = (expr.cast(word, UINT64) for word in rounds(*words))
    return (x << 32) | y


def _evaluate(*words: NDArray) -> NDArray:
    x, y = (np.asarray(word, UINT64) for word in rounds(*words))
    return np.asarray((x << 32) | y)


# As one routine it compiles once, where its 110 operations would be compiled for every draw.
_cipher = elementwise("threefry", _evaluate, threefry, arity=4, kinds="u", dtype=lambda _: UINT64)


@rule("threefry2x32")
def _encrypt(_: JaxprEqn, *words: Array) -> tuple[Array, Array]:
    both = _cipher(*aligned(*words))
    return both >> 32, both


@rule("iota_2x32_shape")
def _positions(_: JaxprEqn, shape: Shape) -> tuple[Array, Array]:
    positions = p.reshape_to(p.iota(size=int(np.prod(shape))), shape)
    return positions >> 32 if positions.size >> 32 else p.like(0, positions), positions


@rule("random_wrap", "random_unwrap")
def _rewrapped(_: JaxprEqn, x: Array, impl: object = None) -> Array:
    """Every result is given the form that its type has: keys, or their words."""
    return x
