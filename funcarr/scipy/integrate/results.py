"""What `solve_ivp` returns. Both classes are pytrees."""

import dataclasses
from collections.abc import Iterator

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.interpret import build
from funcarr.core.program import Program
from funcarr.core.types import FLOAT64
from funcarr.eager.precision import following_precision
from funcarr.scipy.integrate.primitives import shared_types, solve
from funcarr.scipy.integrate.stepping import Solver
from funcarr.transforms.control.scan import scan_trees
from funcarr.transforms.runner import derive
from funcarr.tree_util import register_dataclass

__all__ = ["OdeResult", "OdeSolution", "as_complex"]

_STATIC = {"static": True}


def as_complex(y: Array) -> Array:
    """From the real parts and then the imaginary ones, along the last axis."""
    real, imaginary = fnp.split(y, 2, axis=-1)
    return real + 1j * imaginary


@register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class OdeSolution:
    """The solution as a function of time, which gives a state or a column for each time.

    It solves onwards from the last of the times `ts` before each. So it meets the tolerance, as do
    its derivatives.
    """

    ts: Array
    _states: Array
    _rest: list[Array]  # what the slope closes over, and the limits
    _func: Program = dataclasses.field(metadata=_STATIC)
    _solver: Solver = dataclasses.field(metadata=_STATIC)
    _is_split: bool = dataclasses.field(metadata=_STATIC)

    @property
    def t_min(self) -> Array:
        return fnp.minimum(self.ts[0], self.ts[-1])

    @property
    def t_max(self) -> Array:
        return fnp.maximum(self.ts[0], self.ts[-1])

    @following_precision
    def __call__(self, t: ArrayLike) -> Array:
        wanted, nodes = fnp.asarray(t), p.cast(self.ts, FLOAT64)
        if wanted.ndim > 1 or wanted.dtype.kind == "c":
            raise error(ValueError, f"`sol` needs a real time or a vector, not {wanted.type}")
        stops, sign = p.cast(wanted.ravel(), FLOAT64), fnp.where(nodes[-1] < nodes[0], -1, 1)
        rows = fnp.maximum(fnp.searchsorted(sign * nodes, sign * stops, "right") - 1, 0)
        spans = fnp.stack([nodes[rows], stops], 1)
        runner = derive(_across, self._func, self._solver, len(stops))
        # In the 32-bit mode, what it holds has been narrowed with the rest of the result.
        held = zip([self._states[rows], spans, *self._rest], shared_types(self._func, 2))
        (y,) = runner([p.cast(x, type.dtype) for x, type in held])
        y = as_complex(y) if self._is_split else y
        return y.T if wanted.ndim else y[0]


def _across(func: Program, solver: Solver, count: int) -> Program:
    """From states and spans of time, stacked, to the state at the end of each."""

    def ends(states: Array, spans: Array, *rest: Array) -> list[Array]:
        def cross(_: None, row: tuple[Array, Array]) -> tuple[None, Array]:
            return None, solve(func, solver, *row, *rest)[0][0]

        return [scan_trees(cross, None, (states, spans), count, False)[1]]

    types = shared_types(func, 2)
    return build(ends, [*(t.with_shape((count, *t.shape)) for t in types[:2]), *types[2:]])


@register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class OdeResult:
    """SciPy's fields, as attributes or by key. Under `jit` the counts and `status` are arrays.

    Attributes:
        t: The times.
        y: The state at each, as a column.
        sol: The solution as a function, with `dense_output`.
        t_events: For each event, the times at which it happened.
        y_events: For each event, the state at each of those, as a row.
        nfev: Evaluations of the slope, apart from those that locate events.
        njev: Evaluations of its Jacobian.
        nlu: Factorisations.
        status: 1 if a terminal event happened, else 0.
        message: The same in words.
        success: True, since a failure raises.
    """

    t: Array
    y: Array
    sol: OdeSolution | None
    t_events: list[Array] | None
    y_events: list[Array] | None
    nfev: Array | int
    njev: Array | int
    nlu: Array | int
    status: Array | int
    message: str = dataclasses.field(metadata=_STATIC)
    success: bool = dataclasses.field(default=True, metadata=_STATIC)

    def keys(self) -> list[str]:
        return [field.name for field in dataclasses.fields(self)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, key: str) -> object:
        return vars(self)[key]
