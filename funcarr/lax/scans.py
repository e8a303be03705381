"""Running totals, parallel scans, and mapping in sequence."""

from collections.abc import Callable, Sequence

from numpy.lib.array_utils import normalize_axis_index

from funcarr import primitives as p
from funcarr import tree
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.primitive import Primitive
from funcarr.eager.plans import planned
from funcarr.lax.arrays import collapse, rev
from funcarr.lax.control_flow import scan
from funcarr.lax.promotion import promote, promote_inexact
from funcarr.pytree import PyTree
from funcarr.transforms.record import as_leaf
from funcarr.transforms.vmap import vmap

__all__ = ["associative_scan", "cumlogsumexp", "cummax", "cummin", "cumprod", "cumsum", "map"]


def _running(primitive: Primitive[Array], what: str) -> Callable[..., Array]:
    def function(operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array:
        x = as_array(operand)
        return primitive(x, axis=normalize_axis_index(axis, x.ndim), reverse=bool(reverse))

    function.__name__ = function.__qualname__ = primitive.name
    function.__doc__ = f"The running {what} along an axis, in the operand's dtype."
    return planned(1)(function)


cumsum = _running(p.cumsum, "sum")
cumprod = _running(p.cumprod, "product")
cummax = _running(p.cummax, "maximum")
cummin = _running(p.cummin, "minimum")


@planned(1)
def cumlogsumexp(operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array:
    """`log(cumsum(exp(operand)))`, without overflow."""
    (x,) = promote_inexact(operand)
    return associative_scan(p.logaddexp, x, reverse, axis)  # type: ignore[no-any-return]


def _interleaved(pieces: Sequence[Array], spans: Sequence[range], axis: int) -> Array:
    shape = list(pieces[0].shape)
    shape[axis] = sum(len(span) for span in spans)
    whole = p.whole_window(tuple(shape))
    windows = tuple((*whole[:axis], span, *whole[axis + 1 :]) for span in spans)
    return p.assemble(*promote(*pieces), shape=tuple(shape), windows=windows, add=False)


def _prefixes(combine: Callable[..., list[Array]], xs: list[Array], axes: list[int]) -> list[Array]:
    """The prefixes of the combined pairs are the odd results; each even one is a step further."""
    size = xs[0].shape[axes[0]]
    if size < 2:
        return xs
    take: Callable[..., list[Array]] = lambda arrays, span: [
        p.take_range(x, k, span) for x, k in zip(arrays, axes)
    ]
    odd, even = range(1, size, 2), range(2, size, 2)
    odds = _prefixes(combine, combine(take(xs, range(0, size - 1, 2)), take(xs, odd)), axes)
    parts, spans = [take(xs, range(1)), odds], [range(1), odd]
    if even:
        parts.append(combine(take(odds, range(len(even))), take(xs, even)))
        spans.append(even)
    return [_interleaved(pieces, spans, axis) for pieces, axis in zip(zip(*parts), axes)]


def associative_scan(
    fn: Callable[[PyTree, PyTree], PyTree], elems: PyTree, reverse: bool = False, axis: int = 0
) -> PyTree:
    """`a, fn(a, b), fn(fn(a, b), c), ...` along an axis, in logarithmically many steps.

    `fn` must be associative. It gets pytrees like `elems`, and works on the whole axis at once.

    >>> from funcarr import lax, numpy as np
    >>> lax.associative_scan(np.add, np.arange(5))
    Array([ 0,  1,  3,  6, 10], dtype=int64)
    """
    leaves, structure = tree.flatten(elems)
    xs = [as_leaf(x, "associative_scan got") for x in leaves]
    axes = [normalize_axis_index(axis, x.ndim) for x in xs]
    if len({x.shape[axis] for x in xs}) != 1:
        shapes = [x.shape for x in xs]
        raise error(ValueError, f"the shapes {shapes} must have one length along axis {axis}")

    def combine(a: list[Array], b: list[Array]) -> list[PyTree]:
        return structure.flatten_up_to(fn(structure.unflatten(a), structure.unflatten(b)))

    ordered: Callable[..., list[Array]] = lambda arrays: [
        rev(x, [axis]) if reverse else x for x in arrays
    ]
    return structure.unflatten(ordered(_prefixes(combine, ordered(xs), axes)))


def map(f: Callable[[PyTree], PyTree], xs: PyTree, *, batch_size: int | None = None) -> PyTree:
    """`f` applied to each row of `xs` in a loop, and the results stacked.

    With `batch_size`, each step takes that many rows at once through `vmap`; 0 means all of them.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.lax.map(np.sum, np.array([[1, 2], [3, 4]]))
    Array([3, 7], dtype=int64)
    """
    if batch_size is None:
        return scan(lambda _, x: (None, f(x)), None, xs)[1]
    xs = tree.map(lambda x: as_leaf(x, "map got"), xs)
    lengths = {len(x) for x in tree.leaves(xs)}
    if len(lengths) != 1 or batch_size < 0:
        raise error(ValueError, f"cannot map over lengths {lengths} in batches of {batch_size}")
    length = lengths.pop()
    if not 0 < batch_size < length:
        return vmap(f)(xs)
    count, left = divmod(length, batch_size)
    in_batches = lambda x: p.reshape_to(x[: length - left], (count, batch_size, *x.shape[1:]))
    ys = tree.map(lambda y: collapse(y, 0, 2), map(vmap(f), tree.map(in_batches, xs)))
    if not left:
        return ys
    rest = vmap(f)(tree.map(lambda x: x[-left:], xs))
    return tree.map(lambda *pieces: p.concatenate(pieces, 0), ys, rest)
