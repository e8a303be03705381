"""Rodas5P, Steinebach's Rosenbrock method of order 5 (BIT Numerical Mathematics 63, 2023).

It is L-stable and stiffly accurate. A step factors `I - γhJ` once, and each of its eight stages is
one linear solve, with no iteration. That needs the exact Jacobian, which the compiler has.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.interpret import build, interpret
from funcarr.core.program import Program
from funcarr.scipy.integrate.elimination import factored
from funcarr.scipy.integrate.jacobians import Jacobian
from funcarr.scipy.integrate.methods import Moment, State, Step, System, combined, times
from funcarr.transforms.flags import chosen, cut, present, spread
from funcarr.transforms.jvp import Dual, push_forward
from funcarr.transforms.prune import prune
from funcarr.transforms.record import record

__all__ = ["Rosenbrock"]

# fmt: off
_GAMMA = 0.21193756319429014
_NODES = (0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1)
_TIME_WEIGHTS = (
    _GAMMA, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069,
)
# Each later stage, and then the result, only adds the stage before it.
_STATE_WEIGHTS = (
    (3.0,),
    (2.849394379747939, 0.45842242204463923),
    (-6.954028509809101, 2.489845061869568, -10.358996098473584),
    (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
    (-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
     0.030198172008377946),
)
_STAGE_WEIGHTS = (
    (-14.155112264123755,),
    (-17.97296035885952, -2.859693295451294),
    (147.12150275711716, -1.41221402718213, 71.68940251302358),
    (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
    (24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
     -0.6610691825249471),
    (30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
     -19.097331116725623, -28.087943162872662),
    (37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
     -40.06618937091002, -54.66780262877968, -9.48861652309627),
)
_INTERPOLATION_WEIGHTS = (
    (25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204,
     0.524948541321073, 1.1241088310450404, 0.4272876194431874, -0.17202221070155493),
    (-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796,
     20.176138334709044, 15.98066361424651, -6.789040303419874, -6.710236069923372),
    (11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643,
     -52.072871366152654, -59.78993625266729, -0.15582684282751913, 4.883087185713722),
)
# fmt: on


class Rosenbrock(NamedTuple):
    """The method, for a state of one real vector.

    Attributes:
        checks_middle: Whether the error halfway through a step counts too. A very stiff system can
            be right at the end of a step that passes over all that happens within it.
    """

    jacobian: Jacobian
    checks_middle: bool = False

    @property
    def order(self) -> int:
        return 5

    @property
    def evaluations(self) -> int:
        return len(_NODES) + 1 + self.checks_middle

    @property
    def is_stiff(self) -> bool:
        return True

    def interpolating(self) -> "Rosenbrock":
        return self._replace(checks_middle=True)

    def step(self, system: System, first: Moment, h: Array) -> Step:
        linear = _Linearised(system, self.jacobian, first, _GAMMA * h)
        stages = [linear.solve(linear.drifted(first.slope, _TIME_WEIGHTS[0] * h))]
        for k, (node, weights) in enumerate(zip(_NODES, _STAGE_WEIGHTS)):
            if k < len(_STATE_WEIGHTS):
                rise = combined(_STATE_WEIGHTS[k], stages)
            else:
                rise = _added(rise, stages[-1])
            slope = system.slope(_added(first.y, rise), first.time(node * h))
            if k + 1 < len(_TIME_WEIGHTS):
                slope = linear.drifted(slope, _TIME_WEIGHTS[k + 1] * h)
            stages.append(linear.solve(slope, combined([_GAMMA * w for w in weights], stages)))
        rise, errors = _added(rise, stages[-1]), stages[-1]
        y, at = _added(first.y, rise), functools.partial(_interpolated, first.y, rise, stages)
        if self.checks_middle:
            # The interpolant's defect, which the solve turns into an error of the state.
            bends = [combined(weights, stages) for weights in _INTERPOLATION_WEIGHTS[1:]]
            own = combined([-_GAMMA, -_GAMMA / 4, -_GAMMA / 4], [rise, *bends])
            middle = linear.solve(system.slope(at(p.like(0.5, h)), first.time(h / 2)), own)
            errors = [fnp.maximum(abs(a), abs(b)) for a, b in zip(errors, middle)]
        return Step(y, system.slope(y, first.time(h)), errors, at)


def _added(xs: State, ys: State) -> State:
    return [x + y for x, y in zip(xs, ys)]


def _finite(x: Array) -> Array:
    """A root's slope is infinite at 0. Without it, a short step still gets away from there."""
    return fnp.where(fnp.isfinite(x), x, 0)


def _interpolated(y: State, rise: State, stages: Sequence[State], done: Array) -> State:
    bends = [combined(weights, stages) for weights in _INTERPOLATION_WEIGHTS]
    return [
        x + times(done, line + times(1 - done, a + times(done, b + times(done, c))))
        for x, line, a, b, c in zip(y, rise, *bends)
    ]


class _Linearised:
    """A system's derivatives where a step begins, and the inverse of `I - shift * J`.

    Only the user's Jacobian is factored. What couples one array to the others is a product with
    the derivative of the slope, and is added as the arrays are solved for in turn.
    """

    def __init__(self, system: System, jacobian: Jacobian, first: Moment, shift: Array) -> None:
        now, count = first.time(0.0), len(first.y)
        types = [x.type for x in (*first.y, now)]
        traced = record("solve_ivp", lambda *xs: system.slope(list(xs[:-1]), xs[-1]), types)
        self.program = prune(traced.program, effects=False)
        self.inputs = [*first.y, now, *traced.captured]
        self.shift, self.cotangents = shift, system.cotangents
        self.order = [*range(self.cotangents)][::-1] + [*range(self.cotangents, count)]

        ticks = spread([p.like(1, now)], [k == count for k in range(len(self.inputs))])
        drifts = push_forward(self.program, map(Dual, self.inputs, ticks))
        self.drifts = [None if x.tangent is None else _finite(x.tangent) for x in drifts]

        entries = _finite(interpret(jacobian.entries, system.inputs(first.y, now))[0])
        if self.cotangents:
            self.inverse = factored(jacobian.pattern.transposed(), times(shift, entries))
        else:
            self.inverse = factored(jacobian.pattern, times(-shift, entries))

    def drifted(self, slope: State, later: Array) -> State:
        """The slope with a multiple of its derivative in time."""
        return [x if d is None else x + times(later, d) for x, d in zip(slope, self.drifts)]

    def solve(self, slope: State, rest: State | None = None) -> State:
        """The inverse, applied to `shift * slope + rest`."""
        found: list[Array | None] = [None] * len(slope)
        for k in self.order:
            adds_up = 0 < self.cotangents <= k
            known = found[: self.cotangents] if adds_up else found
            coupling = _coupling(self.program, present(known), k, self.cotangents > 0)
            pushes = interpret(coupling, [*self.inputs, *chosen(known, present(known))])
            total = times(self.shift, sum(pushes, slope[k]))
            total = total if rest is None else total + rest[k]
            found[k] = total if adds_up else self.inverse(total)
        return chosen(found, present(found))  # type: ignore[arg-type]


@functools.lru_cache(64)
def _coupling(slope: Program, moving: tuple[bool, ...], k: int, is_linear: bool) -> Program:
    """From the slope's inputs and the changes of some arrays, that of result `k`, if it has one."""
    count = len(slope.outputs)
    moving += (False,) * (len(slope.inputs) - len(moving))

    def change(*flat: Array) -> list[Array]:
        inputs, changes = cut(flat, len(slope.inputs))
        tangents = spread(changes, moving)
        if not changes:
            return []
        if is_linear:  # an adjoint's derivative would leave out the cotangents that are still 0
            state = [p.zeros(x.type) if t is None else t for x, t in zip(inputs[:count], tangents)]
            return [interpret(slope, [*state, *inputs[count:]])[k]]
        tangent = push_forward(slope, map(Dual, inputs, tangents))[k].tangent
        return [] if tangent is None else [tangent]

    return prune(build(change, slope.input_types + chosen(slope.input_types, moving)))
