"""Tracing a function inside another trace, so that Python can still ask for its values."""

from collections.abc import Callable, Iterable, Sequence

from funcarr.core.array import Array
from funcarr.core.tracer import as_weak, is_weak
from funcarr.core.tracing import Mode, Scope, Trace
from funcarr.core.types import ArrayType
from funcarr.pytree import PyTree
from funcarr.transforms.live import LiveTrace
from funcarr.transforms.record import Recording, as_leaf, record_in
from funcarr.transforms.runner import flattened


def record_at(
    name: str,
    function: Callable[..., PyTree],
    leaves: Sequence[object],
    more: Sequence[ArrayType] = (),
    order_change: int = 0,
    has_rule: bool = False,
    runs_later: bool = False,
) -> Recording:
    """Trace a function at `leaves`, whose values Python may ask for, and at `more` types.

    Its effects happen now if those around it do, unless it `runs_later`.
    """
    arrays = [as_leaf(x, f"`{name}` got") for x in leaves]
    trace = (Trace if runs_later else LiveTrace)(name, Mode.EAGER, Scope(order_change))
    trace.known.differentiates = order_change > 0
    trace.known.sources, trace.known.has_rule = dict(enumerate(arrays)), has_rule
    weak = [*map(is_weak, leaves), *[False] * len(more)]
    traced = record_in(trace, function, [*(x.type for x in arrays), *more], weak)
    traced = traced.with_known_values()
    return traced._replace(program=flattened(traced.program))


def weak_again(traced: Recording, outputs: Iterable[Array]) -> list[Array]:
    """The outputs of a function's program. What was a Python number stays weak."""
    return [as_weak(y) if weak else y for y, weak in zip(outputs, traced.weak_outputs)]
