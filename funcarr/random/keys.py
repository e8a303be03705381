"""Keys, and the random bits that every distribution is made from."""

from collections.abc import Sequence

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array, scalar
from funcarr.core.errors import error
from funcarr.core.types import UINT64, DType, DTypeLike, Shape
from funcarr.lax.arrays import as_shape
from funcarr.random.arguments import named_or
from funcarr.random.staging import staged
from funcarr.random.threefry import UINT32, encrypt, encrypt_positions, joined

__all__ = ["PRNGKey", "bits", "clone", "fold_in", "key", "key_data", "split", "wrap_key_data"]


def _require_threefry(impl: str | None) -> None:
    if impl not in (None, "threefry2x32"):
        raise error(ValueError, f"the only random generator is 'threefry2x32', not {impl!r}")


def _integer(x: ArrayLike, role: str) -> Array:
    number = as_array(x)
    if number.ndim or number.dtype.kind not in "biu":
        raise error(TypeError, f"{role} must be one integer, not {number.type}; `vmap` takes many")
    return number


def _paired(first: Array, second: Array) -> Array:
    return p.concatenate([p.reshape(x, shape=(*x.shape, 1)) for x in (first, second)], first.ndim)


def key(seed: ArrayLike, *, impl: str | None = None) -> Array:
    """A key from an integer. A key is a uint32 array of shape `(2,)`.

    >>> key(42)
    Array([ 0, 42], dtype=uint32)
    """
    _require_threefry(impl)
    seed = _integer(seed, "a seed")
    high = p.cast(seed >> 32, UINT32) if seed.itemsize == 8 else scalar(0, UINT32)
    return _paired(high, p.cast(seed, UINT32))


PRNGKey = key


def key_data(keys: ArrayLike) -> Array:
    """The words of keys, which are the keys themselves."""
    words = as_array(keys)
    if words.dtype != UINT32 or words.shape[-1:] != (2,):
        raise error(
            TypeError, f"expected a key from `random.key(seed)`, uint32[2], not {words.type}"
        )
    return words


def wrap_key_data(key_bits_array: ArrayLike, *, impl: str | None = None) -> Array:
    """Keys from uint32 words with a last axis of 2."""
    _require_threefry(impl)
    return key_data(key_bits_array)


def clone(key: ArrayLike) -> Array:
    """The same key, to mark that it is used twice on purpose."""
    return key_data(key)


def one_key(key: ArrayLike) -> Array:
    """A key, which must not be a batch of them."""
    words = key_data(key)
    if words.ndim > 1:
        raise error(ValueError, f"expected one key, not a batch {words.type}; `vmap` takes many")
    return words


def _split(key: Array, shape: Shape) -> Array:
    return _paired(*encrypt_positions(key, shape))


def split(key: ArrayLike, num: int | Sequence[int] = 2) -> Array:
    """Independent keys: `num` of them, or an array of that shape.

    Args:
        key: A key, which should not be used again afterwards.
        num: How many keys, or their shape.

    >>> first, second = split(key(0))
    """
    return staged(_split, [one_key(key)], as_shape(num))


def _fold_in(key: Array, data: Array) -> Array:
    return _paired(*encrypt(key, p.like(0, key), p.cast(data, UINT32)))


def fold_in(key: ArrayLike, data: ArrayLike) -> Array:
    """A new key for each 32-bit integer.

    >>> from funcarr import random
    >>> [float(random.uniform(random.fold_in(random.key(0), step)).round(2)) for step in range(3)]
    [0.97, 0.08, 0.65]
    """
    message = "the data of `fold_in` must fit in 32 bits, but is {}"
    if isinstance(data, int) and not -(2**31) <= data < 2**32:
        raise error(OverflowError, message.format(data))
    number = _integer(data, "the data of `fold_in`")
    if number.weak and number.itemsize == 8:  # the same Python integer, under a transform
        fits = (number >= -(2**31)) & (number < 2**32)
        number = p.checked(number, fits, OverflowError, message, number)
    return staged(_fold_in, [one_key(key), number])


def random_bits(key: Array, shape: Shape, dtype: DType) -> Array:
    """`bits`, for arguments that have been checked."""
    x, y = encrypt_positions(key, shape)
    return joined(x, y) if dtype == UINT64 else p.cast(x ^ y, dtype)


def bits(key: ArrayLike, shape: Sequence[int] = (), dtype: DTypeLike | None = None) -> Array:
    """Uniform unsigned integers, by default of 64 bits."""
    dtype = named_or(dtype, UINT64)
    if dtype.kind != "u":
        raise error(ValueError, f"random bits have an unsigned dtype, not {dtype}")
    return staged(random_bits, [one_key(key)], as_shape(shape), dtype)
