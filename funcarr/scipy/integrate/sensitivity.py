"""Solving an ODE so that its derivatives are accurate and quick.

Steps that suit the state may be far too long for its derivatives, as at an equilibrium. So they are
also chosen to suit a probe: the derivative in one fixed direction.

Reverse mode through the adaptive loop would choose the steps three more times. So they are put on a
tape, and if all fit, it is their replay that is differentiated.
"""

import math
from typing import Any, NamedTuple

from funcarr import lax
from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.interpret import interpret
from funcarr.core.program import Program
from funcarr.core.types import FLOAT64, ArrayType
from funcarr.scipy.integrate.stepping import Limits, Slope, State, Stepper, held, take_step
from funcarr.transforms.control.implicit import grafted
from funcarr.transforms.control.scan import scan_trees
from funcarr.transforms.control.while_loop import while_trees
from funcarr.transforms.flags import Flags
from funcarr.transforms.jvp import Dual, push_forward

__all__ = ["Equation", "solve_for_derivatives"]

_TAPE_BYTES = 1 << 15  # under `vmap`, each example has a tape


class Equation(NamedTuple):
    """A program that gives slopes from the state, the time, and the values that it closes over."""

    func: Program
    closure: list[Array]

    def _time(self, t: Array) -> Array:
        return p.cast(t, self.func.input_types[len(self.func.outputs)].dtype)

    def slopes(self, y: State, t: Array) -> State:
        return interpret(self.func, [*y, self._time(t), *self.closure])

    def with_probe(self, probed: Flags) -> Slope:
        """The slopes of the state and then of the probe, in which the flagged values move too."""
        count = len(self.func.outputs)
        moves = [
            Dual(x, _direction(x, count + k) if flag else None)
            for k, (x, flag) in enumerate(zip(held(self.closure), probed))
        ]

        def slopes(state: State, t: Array) -> State:
            duals = map(Dual, held([*state[:count], self._time(t)]), [*state[count:], None])
            return self.slopes(state[:count], t) + [
                p.zeros(y.type) if slope is None else p.gate(fnp.isfinite(slope), slope)
                for y, slope in push_forward(self.func, [*duals, *moves])
            ]

        return slopes


def _direction(x: Array, seed: int) -> Array:
    """Values near 1 in size with no pattern that a system is likely to share."""
    wave = fnp.sin((fnp.arange(x.size) + (1.0 + seed * math.e)) ** 2)
    return p.cast(wave + fnp.sign(wave) / 2, x.dtype).reshape(x.shape)


def solve_for_derivatives(
    equation: Equation, probed: Flags, y0: State, times: Array, limits: Limits
) -> State:
    """The state at each time after the first."""

    def solve(equation: Equation, y0: State, times: Array, tape: State) -> Any:
        probe = [_direction(x, k) for k, x in enumerate(y0)]
        return Stepper(equation.with_probe(probed), len(y0), limits).solve(y0 + probe, times, tape)

    def directly() -> Any:
        return solve(equation, y0, times, [])[0]

    row = [*[ArrayType((), FLOAT64)] * 2, *(x.type for x in y0)]
    room = _TAPE_BYTES // sum(type.nbytes for type in row)
    if not 1 < len(times) < room:
        return directly()  # type: ignore[no-any-return]
    blank = [p.uninitialized(type=type.with_shape((room, *type.shape))) for type in row]
    at_rest = equation._replace(closure=held(equation.closure))
    states, taken, tape = solve(at_rest, held(y0), p.stop_gradient(times), blank)
    twins = lax.cond(taken[-1] <= room, lambda: _replay(equation, y0, times, taken, tape), directly)
    return list(map(grafted, states, twins))


def _replay(equation: Equation, y0: State, times: Array, taken: Array, tape: State) -> Any:
    def cross(y: State, interval: Any) -> Any:
        start, end, first, stop = interval

        def step(now: Any) -> Any:
            index, y = now
            elapsed, h, *known = (p.gather(rows, index, batch=0) for rows in tape)
            h = grafted(h, p.gate(index + 1 == stop, end - start))
            y = list(map(grafted, known, y))
            slope = equation.slopes(y, start + elapsed)
            return index + 1, take_step(equation.slopes, y, slope, start, elapsed, h)[0]

        y = while_trees(lambda now: now[0] < stop, step, (first, y))[1]
        return y, y

    intervals = times[:-1], times[1:], p.previous(taken, 0, 0, False), taken
    return scan_trees(cross, y0, intervals, len(taken), False)[1]
