"""Tracing a funcarr function that another library calls."""

from collections.abc import Callable, Sequence

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.modes import outside_traces, state, switched
from funcarr.core.tracer import as_weak, is_weak
from funcarr.core.tracing import Mode
from funcarr.core.types import ArrayType, DType, kind_of
from funcarr.foreign.exported import Exported
from funcarr.foreign.leaves import Leaves, Rebuild, taken_apart
from funcarr.pytree import PyTree
from funcarr.transforms.flags import Flags
from funcarr.transforms.record import as_leaf, record
from funcarr.transforms.runner import ready_to_transform

_NUMBERS = {"i": np.dtype(int), "f": np.dtype(float), "c": np.dtype(complex)}
_NARROWER = {np.dtype(f"{k}8"): np.dtype(f"{k}4") for k in "iuf"} | {
    np.dtype("c16"): np.dtype("c8")
}


def _as_number(x: Array) -> Array:
    dtype: DType | None = _NUMBERS.get(kind_of(x.dtype))
    return x if dtype is None or x.shape else as_weak(p.cast(x, dtype))


def exported_call(
    name: str,
    fun: Callable[..., PyTree],
    arguments: Rebuild,
    types: Sequence[ArrayType],
    weak: Flags,
    *,
    split: Callable[[PyTree], Leaves] = taken_apart,
    is_narrow: bool = False,
) -> tuple[Exported, Rebuild]:
    """The function at one signature, with what it closes over, and how to rebuild its result."""
    rebuild: Rebuild
    weak_results: Flags = ()
    narrows = state.narrows

    def flat(*tracers: Array) -> list[Array]:
        nonlocal rebuild, weak_results
        args, kwargs = arguments(_as_number(x) if flag else x for x, flag in zip(tracers, weak))
        with switched("narrows", narrows):
            leaves, rebuild, _ = split(fun(*args, **kwargs))
        weak_results = tuple(map(is_weak, leaves))
        results = [as_leaf(y, f"the function given to `{name}` returned") for y in leaves]
        return [p.cast(y, _NARROWER.get(y.dtype, y.dtype)) if is_narrow else y for y in results]

    with outside_traces(), switched("watcher", None):
        traced = record(name, flat, types, mode=Mode.CLOSED, is_kept=True)
        if traced.captured:
            raise error(
                TypeError,
                f"the function given to `{name}` closes over an array that funcarr is tracing or "
                "that is on a GPU. Pass it as an argument.",
            )
        program = ready_to_transform(traced.program)[0]
    return Exported(program, None, weak_results, is_narrow), rebuild
