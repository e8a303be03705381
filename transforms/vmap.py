"""`vmap`."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.interpret import build
from funcarr.core.program import Program
from funcarr.core.tracing import Mode
from funcarr.core.types import ArrayType, spliced
from funcarr.pytree import PyTree
from funcarr.transforms.batch import apply_batched, ensure_batched
from funcarr.transforms.flags import chosen, negated, present, spread
from funcarr.transforms.named_axes import NamedAxis, binding, bound
from funcarr.transforms.pickling import made_by
from funcarr.transforms.record import P, as_leaf, record
from funcarr.transforms.runner import derive

Axis = int | None


def vmap(
    fun: Callable[P, PyTree],
    in_axes: PyTree = 0,
    out_axes: PyTree = 0,
    axis_name: Hashable = None,
    axis_size: int | None = None,
) -> Callable[P, PyTree]:
    """A function that maps `fun` over an axis of its arguments, with no Python loop.

    Args:
        fun: The function for one example.
        in_axes: The axis to map, or None to pass an argument whole. One for all arguments, or a
            tuple with an entry for each, which may be a pytree. Keywords are mapped over axis 0.
        out_axes: Where the mapped axis goes in the results, given in the same way.
        axis_name: A name by which collectives such as `lax.psum` reach across the axis.
        axis_size: The size of the axis, needed only if no argument is mapped.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.vmap(np.dot, in_axes=(0, None))(np.eye(2), np.array([3.0, 4.0]))
    Array([3., 4.], dtype=float64)
    """
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes
    if axis_size is not None and axis_size < 0:
        raise error(ValueError, f"`vmap` needs an axis_size of 0 or more, not {axis_size}")

    @made_by("vmap", fun, vmap, fun, in_axes, out_axes, axis_name, axis_size)
    def mapped(*args: P.args, **kwargs: P.kwargs) -> PyTree:
        leaves, structure = pytree.flatten((args, kwargs))
        axes = _axis_of_each_leaf("in_axes", in_axes, args) + [0] * len(pytree.flatten(kwargs)[0])
        is_mapped = present(axes)
        arrays = [as_leaf(x, "`vmap` was asked to map over") for x in chosen(leaves, is_mapped)]
        axes = chosen(axes, is_mapped)
        size = _common_size(
            arrays, axes, axis_size, lambda: chosen(_paths(args, kwargs), is_mapped)
        )
        axes = [axis % x.ndim for x, axis in zip(arrays, axes)]
        if axis_name is not None:
            arrays, axes = [*arrays, p.iota(size=size)], [*axes, 0]

        def one_example(*examples: Array) -> PyTree:
            args, kwargs = structure.unflatten(
                spread(examples, is_mapped, chosen(leaves, negated(is_mapped)))
            )
            if axis_name is None:
                return fun(*args, **kwargs)
            with binding((*bound.axes, NamedAxis(axis_name, size, examples[-1]))):
                return fun(*args, **kwargs)

        types = [x.type.with_shape(spliced(x.shape, axis)) for x, axis in zip(arrays, axes)]
        program, captured, out_structure, *_ = record("vmap", one_example, types, mode=Mode.EAGER)
        destinations = _axis_of_each_leaf(
            "out_axes", out_axes, out_structure.unflatten(program.outputs)
        )
        runner = derive(_mapped_program, program, size, tuple(axes), tuple(destinations))
        return out_structure.unflatten(runner(arrays + captured))

    return mapped


def _paths(args: PyTree, kwargs: PyTree) -> list[str]:
    named = {"args": args, "kwargs": kwargs}
    return [
        path for k, tree in named.items() for path in pytree.leaf_paths(pytree.flatten(tree)[1], k)
    ]


def _axis_of_each_leaf(name: str, axes: PyTree, tree: PyTree) -> list[Any]:
    try:
        found = pytree.broadcast_prefix(axes, tree)
    except ValueError:
        structure = pytree.flatten(tree)[1]
        raise error(
            ValueError, f"`vmap` has {name}={axes}, which does not match {structure}"
        ) from None
    if not all(axis is None or hasattr(axis, "__index__") for axis in found):
        raise error(TypeError, f"`vmap` needs integers or None in {name}, not {axes!r}")
    return found


def _common_size(
    arrays: Sequence[Array], axes: Sequence[int], size: int | None, paths: Callable[[], list[str]]
) -> int:
    for k, (x, axis) in enumerate(zip(arrays, axes)):
        if not -x.ndim <= axis < x.ndim:
            message = f"`vmap` cannot map axis {axis} of {paths()[k]}, whose shape is {x.shape}"
            raise error(ValueError, f"{message}. To pass it whole, give it None in in_axes.")
    sizes = {x.shape[axis] for x, axis in zip(arrays, axes)}.union(() if size is None else [size])
    if len(sizes) == 1:
        return sizes.pop()
    if not sizes:
        raise error(ValueError, "`vmap` needs an argument to map over, or axis_size")
    found = [
        f"{path} has size {x.shape[axis]} along axis {axis} of {x.shape}"
        for path, x, axis in zip(paths(), arrays, axes)
    ]
    found += [f"axis_size is {size}"] * (size is not None)
    raise error(ValueError, f"`vmap` needs mapped axes of one size, but {'; '.join(found)}")


def _mapped_program(
    program: Program, size: int, axes: tuple[int, ...], destinations: tuple[Axis, ...]
) -> Program:
    sources: list[Axis] = [*axes, *[None] * (len(program.inputs) - len(axes))]

    def mapped(*inputs: Array) -> list[Array]:
        fronted = [
            x if axis is None else p.move_axis(x, axis, 0) for x, axis in zip(inputs, sources)
        ]
        results, batched = apply_batched(program, fronted, present(sources))
        results = ensure_batched(results, batched, present(destinations), size)
        return list(map(_placed, results, batched, destinations))

    def whole(type: ArrayType, axis: Axis) -> ArrayType:
        shape = type.shape
        return type if axis is None else type.with_shape((*shape[:axis], size, *shape[axis:]))

    return build(mapped, map(whole, program.input_types, sources))


def _placed(result: Array, varies: bool, axis: Axis) -> Array:
    if axis is None:
        if varies:
            raise error(
                ValueError, "`vmap` has None in out_axes for a result that varies over the batch"
            )
        return result
    if not -result.ndim <= axis < result.ndim:
        raise error(
            ValueError, f"`vmap` has {axis} in out_axes for a result of shape {result.shape}"
        )
    return p.move_axis(result, 0, axis)
