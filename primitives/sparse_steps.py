"""`table - rate * gradient`, where the gradient is that of a few rows, as a write to those rows."""

import math
from collections.abc import Callable, Sequence

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import INT64, ArrayType
from funcarr.primitives.rewrites import SMALL, Made, Simplifier
from funcarr.primitives.rules import Operation

_MOST_SCALINGS = 4  # a rate, a sign, a mean's count, and a factor that clips


def on_named_rows(operation: Operation, simplifier: Simplifier, x: Array, y: Array) -> Array | None:
    """For `add` and `subtract`. The other rows get the bits that the dense step would give them."""
    if x.size <= SMALL or x.shape != y.shape or x.dtype.kind != "f":
        return None
    total, scaled = _before_scaling(simplifier, y)
    writes = _added_to_zeros(simplifier, total)
    if not writes or 4 * sum(made.operands[1].size for made in writes) > x.size:
        return None
    if simplifier.number(x) is not None or simplifier.made_by(p.scatter_add, x):
        return None
    updates, *indices = _joined(writes)
    rows = operation(p.gather(x, *indices, batch=0), scaled(_summed(x, updates, indices)))
    # The other rows keep their bits if their step is the zero of the right sign.
    step = scaled(p.like(0, x))
    is_idle = (step == 0) & ((p.reciprocal(step) > 0) == (operation is p.subtract))
    others = simplifier.branch(p.cast(is_idle, INT64), [operation, lambda x, _: x], x, step)
    return p.scatter_set(others, rows, *indices, batch=0)


def _before_scaling(simplifier: Simplifier, y: Array) -> tuple[Array, Callable[[Array], Array]]:
    """What `y` is a scalar multiple of, and the function that gives it from that."""
    steps: list[tuple[Operation, Sequence[Array]]] = []
    for _ in range(_MOST_SCALINGS):
        for operation in (p.multiply, p.divide, p.negative):
            made = simplifier.made_by(operation, y)
            if made and len(arrays := [x for x in made.operands if x.shape]) == 1:
                steps.insert(0, (operation, made.operands))
                y = arrays[0]
                break

    def scaled(values: Array) -> Array:
        for operation, operands in steps:
            values = operation(*(values if x.shape else x for x in operands))
        return values

    return y, scaled


def _added_to_zeros(simplifier: Simplifier, x: Array) -> list[Made]:
    """The scatters that make it from zeros, first to last, if they index the same axes."""
    writes: list[Made] = []
    while (made := simplifier.made_by(p.scatter_add, x)) and not made.params["batch"]:
        writes.insert(0, made)
        x = made.operands[0]
    start = simplifier.number(x)
    is_zero = start is not None and not any(start.tobytes())
    return writes if is_zero and len({len(made.operands) for made in writes}) == 1 else []


def _joined(writes: list[Made]) -> Sequence[Array]:
    """The updates and the indices of one scatter that does them all."""
    if len(writes) == 1:
        return writes[0].operands[1:]

    def listed(_: Array, *arrays: Array) -> list[Array]:
        points = arrays[-1].shape
        return [p.reshape_to(x, (math.prod(points), *x.shape[len(points) :])) for x in arrays]

    return [p.concatenate(parts, 0) for parts in zip(*(listed(*made.operands) for made in writes))]


def _summed(x: Array, updates: Array, indices: Sequence[Array]) -> Array:
    """For each point, the sum of the updates of all that name its row."""
    points = indices[0]
    numbers = p.reshape_to(p.iota(size=points.size), points.shape)
    table = p.uninitialized(type=ArrayType(x.shape[: len(indices)], INT64))
    slots = p.gather(p.scatter_set(table, numbers, *indices, batch=0), *indices, batch=0)
    sums = p.zeros(x.type.with_shape((points.size, *x.shape[len(indices) :])))
    return p.gather(p.scatter_add(sums, updates, slots, batch=0), slots, batch=0)
