"""Random keys. JAX's own lowering rules say how seeds, splits and bits come from the cipher."""

import math

import jax
import numpy as np
from jax.extend.core import JaxprEqn

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import UINT64, DType, NDArray, Shape
from funcarr.jax.translation import rule
from funcarr.jax.values import keys_of, words_of
from funcarr.lax.promotion import aligned
from funcarr.primitives.elementwise import elementwise
from funcarr.random.threefry import UINT32, joined, rounds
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
    positions = p.reshape_to(p.iota(size=math.prod(shape)), shape)
    return positions >> 32 if positions.size >> 32 else p.like(0, positions), positions


def _philox(counter: list[Array], key: list[Array]) -> list[Array]:
    """Four words from four and two: Philox 4x32-10, of Salmon, Moraes, Dror and Shaw (2011)."""
    a, b, c, d = counter
    for _ in range(10):
        first, second = p.cast(a, UINT64) * 0xD2511F53, p.cast(c, UINT64) * 0xCD9E8D57
        (b_new, high_c), (d_new, high_a) = _halves(second), _halves(first)
        a, b, c, d = high_c ^ b ^ key[0], b_new, high_a ^ d ^ key[1], d_new
        key = [key[0] + 0x9E3779B9, key[1] + 0xBB67AE85]
    return [a, b, c, d]


def _halves(x: Array) -> list[Array]:
    return [p.cast(x, UINT32), p.cast(x >> 32, UINT32)]


@rule("rng_bit_generator")
def _generate(
    _: JaxprEqn, state: Array, shape: Shape, dtype: DType, algorithm: jax.lax.RandomAlgorithm
) -> tuple[Array, Array]:
    """XLA's generator, behind "rbg" keys. Its state is a key and a counter, of 64 bits each."""
    if algorithm == jax.lax.RandomAlgorithm.RNG_THREE_FRY or dtype.kind != "u":
        raise NotImplementedError(f"{dtype} by {algorithm.name}")
    key, start = state if state.dtype == UINT64 else keys_of(state.reshape(2, 2))
    size = math.prod(shape)
    blocks = -(-size // (2 if dtype == UINT64 else 4))
    low = p.cast(p.iota(size=blocks), UINT64) + start
    words = _philox([*_halves(low), *_halves(key + (low < start))], _halves(key))
    numbers = [joined(*words[1::-1]), joined(*words[:1:-1])] if dtype == UINT64 else words
    bits = p.concatenate([x.reshape(blocks, 1) for x in numbers], 1).ravel()[:size].reshape(shape)
    after = p.concatenate([key.reshape(1), (start + blocks).reshape(1)], 0)
    return after if state.dtype == UINT64 else words_of(after).ravel(), bits


@rule("random_wrap", "random_unwrap")
def _rewrapped(_: JaxprEqn, x: Array, impl: object = None) -> Array:
    """Every result is given the form that its type has: keys, or their words."""
    return x
