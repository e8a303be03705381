"""Loops and branches as plain Python, which is how they run under `disable_jit`."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array
from funcarr.core.demand import peek
from funcarr.core.errors import error
from funcarr.core.modes import state
from funcarr.core.tracer import Tracer, as_strong, is_weak, weak_array
from funcarr.core.types import NDArray
from funcarr.pytree import PyTree
from funcarr.transforms.control.staging import as_condition, weak_fits
from funcarr.transforms.record import as_leaf

Test: TypeAlias = Callable[[PyTree], Array]
Step: TypeAlias = Callable[[PyTree], PyTree]


def is_on() -> bool:
    """A staged trace, as in `make_jaxpr`, has no values to show."""
    return state.jit_disabled and not (state.trace and state.trace.staged)


def known(x: Array) -> NDArray | None:
    """The value, or None if there is no single one, as under `vmap`."""
    return peek(x) if isinstance(x, Tracer) else x.buffer


def as_arguments(name: str, tree: PyTree) -> PyTree:
    """A pytree as a traced function would see it, but with values."""
    leaves, structure = pytree.flatten(tree)
    arrays = [as_leaf(x, f"`{name}` got") for x in leaves]
    return structure.unflatten(weak_array(a) if is_weak(x) else a for a, x in zip(arrays, leaves))


def as_results(name: str, tree: PyTree) -> PyTree:
    leaves, structure = pytree.flatten(tree)
    context = f"the function given to `{name}` returned"
    return structure.unflatten(as_strong(as_leaf(x, context)) for x in leaves)


def _next_carry(name: str, carry: PyTree, returned: PyTree) -> PyTree:
    """What a step returned, held to the rules of the compiled loop."""
    (old, structure), (new, found) = map(pytree.flatten, (carry, as_arguments(name, returned)))
    if found != structure:
        raise error(
            TypeError, f"the carry of `{name}` changes structure from {structure} to {found}"
        )
    for k, (before, after) in enumerate(zip(old, new)):
        if after.weak and not before.weak and weak_fits(after.dtype, before.dtype):
            after = new[k] = as_strong(p.cast_number(after, before.dtype))
        adopts = (
            before.weak and weak_fits(before.dtype, after.dtype) and before.shape == after.shape
        )
        if before.type != after.type and not adopts:
            raise error(
                TypeError,
                f"the carry of `{name}` must keep its shape and dtype, but "
                f"{pytree.leaf_paths(structure, 'carry')[k]} goes in as {before.type} "
                f"and comes out as {after.type}",
            )
    return structure.unflatten(new)


def scan(
    name: str, body: Callable[..., PyTree], init: PyTree, sliced: Sequence[Array], steps: range
) -> PyTree:
    """`carry, y = body(carry, *rows)` for at least one step."""
    carry, rows = as_arguments(name, init), {}
    for t in steps:
        returned, y = body(carry, *(x[t] for x in sliced))
        carry = _next_carry(name, carry, returned)
        rows[t], structure = pytree.flatten(as_results(name, y))

    def stacked(column: Sequence[Array]) -> Array:
        dtype = column[steps[-1]].dtype  # by the last step, Python numbers have found their dtype
        return p.concatenate([p.cast(y, dtype)[None] for y in column], 0)

    columns = zip(*(rows[t] for t in sorted(rows)))
    return as_results(name, carry), structure.unflatten(map(stacked, columns))


def while_loop(
    name: str, goes_on: Test, step: Step, init: PyTree, traced: Callable[..., PyTree]
) -> PyTree:
    """The loop for as long as its condition has a value. `traced` does any rest of it."""
    carry = as_arguments(name, init)
    while (going := known(as_condition(goes_on(carry), name))) is not None:
        if not going:
            return as_results(name, carry)
        carry = _next_carry(name, carry, step(carry))
    return traced(name, goes_on, step, carry)
