"""The axes that `vmap` has named, and the two operations across one.

A named `vmap` maps one more input, each example's index. A collective takes that as an operand, so
the one `vmap` for which the index is batched is the one that carries it out.
"""

import contextlib
import threading
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, NoReturn

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.modes import state
from funcarr.core.program import Program
from funcarr.core.tracing import Mode
from funcarr.core.types import ArrayType
from funcarr.primitives import kinds
from funcarr.primitives.masks import Cotangent, Cotangents, Mask
from funcarr.primitives.rules import batch_all
from funcarr.transforms.flags import Flags


class NamedAxis(NamedTuple):
    name: Hashable
    size: int
    position: Array  # the tracer of an example's index


class _Bound(threading.local):
    axes: tuple[NamedAxis, ...] = ()


bound = _Bound()
"""The named axes around the running code, from the outermost in."""


@contextlib.contextmanager
def binding(axes: tuple[NamedAxis, ...]) -> Iterator[None]:
    before, bound.axes = bound.axes, axes
    try:
        yield
    finally:
        bound.axes = before


def find_axis(name: Hashable) -> NamedAxis:
    """The innermost axis of this name."""
    axis = next((axis for axis in reversed(bound.axes) if axis.name == name), None)
    if axis is None:
        names = [axis.name for axis in bound.axes]
        raise error(
            NameError,
            f"unbound axis name {name!r}: call this under `vmap(..., axis_name={name!r})`. The "
            f"names here are {names}. For collectives across processes, use `funcarr.distributed`.",
        )
    # A `jit` keeps no trace that holds a tracer, so it will not use this size for another axis.
    trace = state.trace
    while trace is not None and trace is not axis.position.recorder:
        if trace.mode is Mode.STAGED:
            trace.lift(axis.position)
        trace = trace.parent
    return axis


def _outside(*_: object, **__: object) -> NoReturn:
    raise error(
        NotImplementedError,
        "a collective must run on the whole batch of the `vmap` that named its axis, but this "
        "one is outside that `vmap`, or in a function that takes its examples one by one",
    )


def _sum_batch(operands: Sequence[Array], batched: list[bool]) -> tuple[list[Array], Flags]:
    if not batched[1]:
        return axis_sum(*operands), (True,)
    return [p.reduce_sum(batch_all(operands, batched)[0], axes=(0,))], (False,)


def _sum_transpose(cts: Sequence[Cotangent | None], _: ArrayType, position: Array) -> Cotangents:
    (ct,) = cts
    assert ct
    mask = ct.mask and Mask(axis_sum(ct.flags(), position)[0])
    return [Cotangent(axis_sum(ct.cleaned(), position)[0], mask), None]


axis_sum: kinds.Control = kinds.Control(
    "axis_sum",
    type_rule=lambda x, _: (x,),
    evaluate=_outside,
    batch=_sum_batch,
    joint_jvp=lambda xs, ts: (axis_sum(*xs), axis_sum(ts[0], xs[1])),
    transpose=_sum_transpose,
    samples=lambda _: [],
    costly=True,
)
"""`(x, position)`: the sum of every example's `x`, which is one value for them all."""


def _gather_batch(
    operands: Sequence[Array], batched: list[bool], size: int
) -> tuple[list[Array], Flags]:
    if not batched[1]:
        return [p.move_axis(axis_gather(*operands, size=size)[0], 1, 0)], (True,)
    return batch_all(operands, batched)[:1], (False,)


def _gather_transpose(
    cts: Sequence[Cotangent | None], x: ArrayType, position: Array, size: int
) -> Cotangents:
    total = _sum_transpose(cts, x, position)[0]
    assert total
    mask = total.mask and Mask(p.gather(total.flags(), position, batch=0))
    return [Cotangent(p.gather(total.value, position, batch=0), mask), None]


axis_gather: kinds.Control = kinds.Control(
    "axis_gather",
    type_rule=lambda x, _, size: (x.with_shape((size, *x.shape)),),
    evaluate=_outside,
    batch=_gather_batch,
    joint_jvp=lambda xs, ts, size: (
        axis_gather(*xs, size=size),
        axis_gather(ts[0], xs[1], size=size),
    ),
    transpose=_gather_transpose,
    samples=lambda _: [],
    costly=True,
)
"""`(x, position)`: every example's `x`, stacked."""


def refuse_collectives(name: str, program: Program) -> None:
    """For the function of a solver in which each example takes its own steps."""
    for equation in program.equations:
        if equation.primitive in (axis_sum, axis_gather):
            raise error(
                ValueError,
                f"under `vmap` each example of `{name}` takes its own steps, so its function "
                "cannot use a collective. Apply that first, or solve for the batch as one state.",
            )
        for inner in equation.subprograms():
            refuse_collectives(name, inner)
