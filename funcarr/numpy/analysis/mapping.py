"""Applying a function to the elements or slices of arrays, through `vmap`."""

import functools
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.types import BOOL, Shape
from funcarr.lax.control_flow import switch
from funcarr.lax.promotion import Operand, as_operand, common_shape
from funcarr.numpy.analysis.common import require
from funcarr.numpy.arguments import as_axis, as_integers
from funcarr.transforms.vmap import vmap

__all__ = ["apply_along_axis", "apply_over_axes", "piecewise", "vectorize"]

_CORE = r"\((?:\w+(?:,\w+)*)?\)"
Cores = list[list[str]]


def _parse(signature: str) -> list[Cores]:
    """The names of the core axes of each argument, and of each result."""
    text, side = "".join(signature.split()), f"{_CORE}(?:,{_CORE})*"
    require(bool(re.fullmatch(f"{side}->{side}", text)), f"{signature!r} is not a gufunc signature")
    return [[re.findall(r"\w+", c) for c in re.findall(_CORE, half)] for half in text.split("->")]


def _loop_shape(x: Operand | None, core: list[str], sizes: dict[str, int]) -> Shape:
    """The axes before the core ones, whose sizes must agree with `sizes` and are added to it."""
    shape: Shape = getattr(x, "shape", ())
    count = len(shape) - len(core)
    require(count >= 0, f"an array of shape {shape} lacks the core axes {core}")
    for name, size in zip(core, shape[count:]):
        known = sizes.setdefault(name, int(name) if name.isdecimal() else size)
        require(known == size, f"core axis {name!r} has both size {known} and size {size}")
    return shape[:count]


def _checked_results(results: Any, cores: Cores, sizes: dict[str, int]) -> Any:
    several = isinstance(results, tuple)
    arrays = [as_array(x) for x in (results if several else [results])]
    cores = cores or [[]] * len(arrays)
    require(len(arrays) == len(cores), f"expected {len(cores)} results, but got {len(arrays)}")
    for x, core in zip(arrays, cores):
        require(not _loop_shape(x, core, sizes), f"a result of shape {x.shape} should have {core}")
    return tuple(arrays) if several else arrays[0]


def _broadcasting(function: Callable[..., Any], operands: list[Any], loops: list[Shape]) -> Any:
    """Map over the loop axes. An operand that lacks one is shared along it, not repeated."""
    shape = common_shape(*loops)
    mapped = [[k for k in range(-len(loop), 0) if loop[k] == shape[k]] for loop in loops]
    for k in range(-1, -len(shape) - 1, -1):
        function = vmap(function, tuple(0 if k in axes else None for axes in mapped))
    return function(
        *(
            p.reshape_to(x, (*(loop[k] for k in axes), *x.shape[len(loop) :])) if loop else x
            for x, loop, axes in zip(operands, loops, mapped)
        )
    )


def vectorize(
    pyfunc: Callable[..., Any],
    *,
    excluded: Collection[int | str] = frozenset(),
    signature: str | None = None,
) -> Callable[..., Any]:
    """A function of scalars, or of the core axes in `signature`, made to broadcast over others.

    It is traced once, not called for each element. Arguments that are None, or whose positions or
    names are `excluded`, are passed as they are. Keyword arguments must be excluded.

    >>> import funcarr.numpy as fnp
    >>> fnp.vectorize(fnp.dot, signature="(n),(n)->()")([[1, 2], [3, 4]], [1, 1])
    Array([3, 7], dtype=int64)
    """
    inputs, outputs = ([], []) if signature is None else _parse(signature)

    @functools.wraps(pyfunc)
    def vectorized(*args: Any, **kwargs: object) -> Any:
        unmapped = sorted(set(kwargs).difference(excluded))
        require(not unmapped, f"pass {unmapped} by position, or name it in `excluded`", TypeError)
        places = [k for k in range(len(args)) if k not in excluded]
        cores = inputs or [[]] * len(places)
        require(
            len(cores) == len(places), f"{signature} cannot take {len(places)} arrays", TypeError
        )
        operands = [None if args[k] is None else as_operand(args[k]) for k in places]
        sizes: dict[str, int] = {}
        loops = [_loop_shape(x, core, sizes) for x, core in zip(operands, cores)]

        def on_cores(*given: object) -> Any:
            arguments = dict(enumerate(args)) | dict(zip(places, given))
            return _checked_results(pyfunc(*arguments.values(), **kwargs), outputs, sizes)

        return _broadcasting(on_cores, operands, loops)

    return vectorized


def apply_along_axis(
    func1d: Callable[..., ArrayLike], axis: int, arr: ArrayLike, *args: object, **kwargs: object
) -> Array:
    """The function of each vector along an axis. Its result's axes take that axis's place."""
    x = as_array(arr)
    axis = as_axis(axis, x.ndim)
    rows = p.move_axis(x, axis, -1)
    on_row = lambda row: as_array(func1d(row, *args, **kwargs))
    result, loop = _broadcasting(on_row, [rows], [rows.shape[:-1]]), x.ndim - 1
    return p.permute(result, (*range(axis), *range(loop, result.ndim), *range(axis, loop)))


def apply_over_axes(
    func: Callable[[Array, int], ArrayLike], a: ArrayLike, axes: int | Sequence[int]
) -> Array:
    """`func(a, axis)` for each axis in turn. An axis that it removes is put back with size 1."""
    x = as_array(a)
    for axis in [as_axis(k, x.ndim) for k in as_integers(axes)]:
        result = as_array(func(x, axis))
        require(x.ndim - result.ndim in (0, 1), f"func made shape {result.shape} from {x.shape}")
        x = result if result.ndim == x.ndim else fnp.expand_dims(result, axis)
    return x


def piecewise(
    x: ArrayLike, condlist: ArrayLike, funclist: Sequence[ArrayLike | Callable[..., ArrayLike]],
    *args: object, **kw: object,
) -> Array:  # fmt: skip
    """For each element, the function or constant of the last condition that holds.

    One more entry of `funclist` is the default, which is otherwise 0. A function adds nothing to
    derivatives, and raises nothing, outside its piece.
    """
    values, conditions = as_array(x), p.cast(as_array(condlist), BOOL)
    if conditions.ndim <= values.ndim:
        conditions = conditions[None]
    count = len(conditions)
    require(
        len(funclist) - count in (0, 1), f"{count} conditions cannot take {len(funclist)} pieces"
    )
    chosen = fnp.full(values.shape, count)
    for number, condition in enumerate(conditions):
        chosen = fnp.where(condition, number, chosen)

    def branch(piece: ArrayLike | Callable[..., ArrayLike]) -> Callable[[Array], Array]:
        return lambda v: fnp.asarray(piece(v, *args, **kw) if callable(piece) else piece, v.dtype)

    branches = [branch(piece) for piece in [*funclist, 0][: count + 1]]
    return as_array(vectorize(lambda number, v: switch(number, branches, v))(chosen, values))
