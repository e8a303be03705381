"""The Jacobian of a slope in the state: its pattern, and the program for its entries."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.interpret import build, interpret
from funcarr.core.modes import outside_traces
from funcarr.core.program import Program
from funcarr.scipy.integrate.elimination import Pattern
from funcarr.transforms.prune import prune

if TYPE_CHECKING:  # SciPy is slow to import
    from funcarr.sparse.compression import SparseJacobian

__all__ = ["Jacobian", "jacobian_of"]


class Jacobian(NamedTuple):
    """`entries` has the slope's inputs, and gives a vector."""

    pattern: Pattern
    entries: Program


def jacobian_of(func: Program, closure: Sequence[Array]) -> Jacobian:
    """Of `func(y, t, *closure)`. Zeros and indices in the closure count, if they are constant."""
    from funcarr.sparse.parsing import is_constant

    known = [None, None, *(x if is_constant(x) else None for x in closure)]
    with outside_traces():
        plan = _sparse_jacobian(func).plan(known)
    size, starts = func.output_types[0].size, plan.pattern.indptr
    places = np.repeat(np.arange(size), np.diff(starts)), plan.pattern.indices

    def entries(*inputs: Array) -> list[Array]:
        (found,) = interpret(plan.runner.program, [*inputs, *plan.colouring])
        return [p.cast(found, inputs[0].dtype)]

    pattern = Pattern(size, *(x.astype(np.int64).tobytes() for x in places))
    return Jacobian(pattern, build(entries, func.input_types))


@functools.lru_cache(16)
def _sparse_jacobian(func: Program) -> "SparseJacobian":
    from funcarr.sparse.compression import SparseJacobian

    return SparseJacobian(prune(func, effects=False), 1)
