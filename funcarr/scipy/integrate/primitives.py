"""The primitives for a solution and for its derivatives of every order.

Write `D(v1, ..., vk)` for the derivative along k directions, and `G(c, v1, ..., vk)` for the
gradient of `c · D(v1, ..., vk)`. These two are closed under differentiation, which adds a
direction. They are closed under transposition too, since mixed derivatives are symmetric:

    operation        transposed in    at the cotangent w is
    D(v, ...)        v                G(w, ...)
    G(c, ...)        c                D(..., w)
    G(c, v, ...)     v                G(c, w, ...)

Operands are the cotangents `c` with flags for where they count, then the directions' tangents, and
then the *shared* ones: the problem's inputs, its limits, and a boolean for each guard. The
problems along the first `batch` axes are independent.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.interpret import build
from funcarr.core.primitive import Sample, sample
from funcarr.core.program import Program
from funcarr.core.types import BOOL, FLOAT64, ArrayType
from funcarr.primitives.masks import Cotangent
from funcarr.primitives.rules import Tangents, batch_size
from funcarr.scipy.integrate.gradients import gradient
from funcarr.scipy.integrate.runge_kutta import DORMAND_PRINCE
from funcarr.scipy.integrate.sensitivity import Problem
from funcarr.scipy.integrate.stepping import Solver
from funcarr.scipy.integrate.switches import without_moving_jumps
from funcarr.scipy.integrate.tolerances import Limits
from funcarr.transforms.batch import batch_program, ensure_batched
from funcarr.transforms.calls import calling
from funcarr.transforms.control.implicit import masked_like
from funcarr.transforms.control.staging import sample_program
from funcarr.transforms.cotangents import flags_of, materialized
from funcarr.transforms.flags import Flags, chosen, cut, present, spread
from funcarr.transforms.guard import guarded
from funcarr.transforms.prune import calls_back, prune

__all__ = ["ode_derivative", "ode_solution", "shared_types", "solve"]


class _Batch(NamedTuple):
    size: int
    shared: Flags  # which shared operands are batched. All others are.


_Layers: TypeAlias = tuple[_Batch | None, ...]


class _Task(NamedTuple):
    """What to solve for. With `func`, it is all that is needed to make the program.

    Attributes:
        length: The number of times.
        layers: The batches, and None for each guard, from the innermost.
        directions: For each, which inputs have a tangent.
        wanted: Which inputs get a cotangent, if it is a gradient.
    """

    solver: Solver
    length: int
    layers: _Layers = ()
    directions: tuple[Flags, ...] = ()
    wanted: Flags = ()

    @property
    def batches(self) -> list[_Batch]:
        return [layer for layer in self.layers[::-1] if layer]


class _Operands(NamedTuple):
    cotangents: Sequence[Array]
    counted: Sequence[Array]
    directions: Sequence[Tangents]
    shared: Sequence[Array]

    @staticmethod
    def of(flat: Sequence[Array], func: Program, task: _Task) -> "_Operands":
        count = len(func.outputs) if task.wanted else 0
        cotangents, counted, *parts, shared = cut(flat, count, count, *map(sum, task.directions))
        return _Operands(cotangents, counted, list(map(spread, parts, task.directions)), shared)

    def flat(self) -> list[Array]:
        tangents = [t for direction in self.directions for t in direction if t is not None]
        return [*self.cotangents, *self.counted, *tangents, *self.shared]

    def without(self, k: int) -> list[Tangents]:
        return [*self.directions[:k], *self.directions[k + 1 :]]


def shared_types(func: Program, length: int) -> list[ArrayType]:
    """The types of the inputs and the limits, for this many times."""
    types = func.input_types + [ArrayType((), FLOAT64)] * len(Limits._fields)
    types[len(func.outputs)] = ArrayType((length,), FLOAT64)
    return types


@functools.lru_cache(64)
def _program(func: Program, task: _Task) -> Program:
    def solved(*flat: Array) -> list[Array]:
        cotangents, counted, directions, shared = _Operands.of(flat, func, task)
        inputs, limits = cut(shared, len(func.inputs))
        problem = Problem(func, task.solver, Limits(*limits), inputs, directions)
        if moving := [flags for flags in (*task.directions, task.wanted) if flags]:
            problem = without_moving_jumps(problem, tuple(map(any, zip(*moving))))
        if task.wanted:
            return gradient(problem, list(cotangents), list(counted), task.wanted)
        return problem.derivative() if directions else problem.solution()

    types = shared_types(func, task.length)
    results = [t.with_shape((task.length - 1, *t.shape)) for t in func.output_types if task.wanted]
    own = [*results, *(t._replace(dtype=BOOL) for t in results)]
    own += [t for flags in task.directions for t in chosen(types, flags)]
    program = prune(build(solved, own + types))
    for layer in task.layers:
        program = _in_layer(program, layer)
    return program


def _in_layer(program: Program, layer: _Batch | None) -> Program:
    if layer is None:
        return guarded(program)
    flags = (True,) * (len(program.inputs) - len(layer.shared)) + layer.shared
    return batch_program(program, layer.size, flags, (True,) * len(program.outputs))[0]


def solve(func: Program, solver: Solver, *inputs: Array) -> list[Array]:
    """The state at each time after the first, from a `Problem`'s inputs and then its limits."""
    task = _Task(solver, len(inputs[len(func.outputs)]))
    # The effects of `func` belong to the solution. Its derivatives do not repeat them.
    quiet = prune(func, effects=False)
    return _apply(inputs, _program(func, task), quiet, task)


def _derivative(operands: _Operands, func: Program, task: _Task) -> list[Array]:
    if any(map(calls_back, func.equations)):
        raise error(
            NotImplementedError,
            f"a derivative of `{task.solver.name}` takes steps of its own, which would repeat an "
            "`io_callback` whose result the slope uses. Use `pure_callback`.",
        )
    task = task._replace(directions=tuple(map(present, operands.directions)))
    return _apply(operands.flat(), _program(func, task), func, task)


def _for_each_example(tangent: Array, k: int, task: _Task) -> Array:
    """The tangent of shared operand `k`, with the axes of all the batches."""
    lengths = [batch.size if batch.shared[k] else 1 for batch in task.batches]
    shape = tangent.shape[sum(batch.shared[k] for batch in task.batches) :]
    sizes = [batch.size for batch in task.batches]
    return p.broadcast_to(p.reshape_to(tangent, (*lengths, *shape)), (*sizes, *shape))


def _jvp(
    flat: Sequence[Array],
    tangents: Tangents,
    program: Program,
    func: Program,
    task: _Task,
    batch: int,
) -> tuple[list[Array], Tangents]:
    at, dots = (_Operands.of(xs, func, task) for xs in (flat, tangents))  # type: ignore[arg-type]
    terms = [
        at._replace(directions=[*at.without(k), direction])
        for k, direction in enumerate(dots.directions)
        if any(present(direction))
    ]
    if any(present(dots.cotangents)):
        pairs = zip(at.cotangents, dots.cotangents)
        terms.append(
            at._replace(cotangents=[p.zeros(c.type) if t is None else t for c, t in pairs])
        )
    if any(present(inputs := dots.shared[: len(func.inputs)])):
        new = [t if t is None else _for_each_example(t, k, task) for k, t in enumerate(inputs)]
        terms.append(at._replace(directions=[*at.directions, new]))
    results = _apply(flat, program, func, task)
    parts = [_derivative(term, func, task) for term in terms]
    sums = [functools.reduce(p.accumulate, column) for column in zip(*parts)]
    return results, sums or [None] * len(results)


def _is_linear(operands: Sequence[object]) -> Flags:
    return tuple(isinstance(x, ArrayType) for x in operands)


def _transpose(
    cts: Sequence[Cotangent | None],
    *flat: Array,
    program: Program,
    func: Program,
    task: _Task,
    batch: int,
) -> list[Cotangent | None]:
    at, types = _Operands.of(flat, func, task), program.output_types
    groups = [*at.directions, at.cotangents, at.shared]
    k, *others = [k for k, group in enumerate(groups) if any(_is_linear(group))]
    if others or groups[k] is at.shared:
        raise error(ValueError, "a solution's derivative is linear in one direction at a time")
    values, linear = list(map(materialized, cts, types)), _is_linear(groups[k])
    if groups[k] is at.cotangents:
        operands = _Operands((), (), [*at.directions, spread(values, task.wanted)], at.shared)
        found = chosen(_derivative(operands, func, task._replace(wanted=())), linear)
    elif task.wanted:
        operands = at._replace(directions=[*at.without(k), spread(values, task.wanted)])
        found = _derivative(operands, func, task._replace(wanted=linear))
    else:
        operands = _Operands(values, list(map(flags_of, cts, types)), at.without(k), at.shared)
        found = _derivative(operands, func, task._replace(wanted=linear))
    return spread(masked_like(found, [ct for ct in cts if ct], batch), _is_linear(flat))


def _with_layer(
    layer: _Batch | None, flat: Sequence[Array], program: Program, func: Program, task: _Task
) -> list[Array]:
    task = task._replace(layers=(*task.layers, layer))
    return _apply(flat, _in_layer(program, layer), func, task)


def _batch(
    flat: Sequence[Array],
    batched: list[bool],
    program: Program,
    func: Program,
    task: _Task,
    batch: int,
) -> tuple[list[Array], Flags]:
    size, own = batch_size(flat, batched), len(flat) - len(_Operands.of(flat, func, task).shared)
    flat = ensure_batched(flat, batched, [*[True] * own, *batched[own:]], size)
    results = _with_layer(_Batch(size, tuple(batched[own:])), flat, program, func, task)
    return results, (True,) * len(results)


def _guard(
    active: Array, *flat: Array, program: Program, func: Program, task: _Task, batch: int
) -> list[Array]:
    return _with_layer(None, [*flat, active], program, func, task)


def _apply(flat: Sequence[Array], program: Program, func: Program, task: _Task) -> list[Array]:
    primitive = ode_derivative if task.directions or task.wanted else ode_solution
    return primitive(*flat, program=program, func=func, task=task, batch=len(task.batches))


def _samples(order: int, rng: np.random.Generator) -> list[Sample]:
    y, rate, *tangents = rng.uniform(1, 2, 2 + order)
    func = sample_program(lambda y, t, rate: [-rate * y], y, 0.0, rate)
    task = _Task(Solver("odeint", DORMAND_PRINCE), 2, directions=((False, False, True),) * order)
    operands = *tangents, y, [0.0, 1.0], rate, 1e-12, 1e-12, 1e4, np.inf
    return [sample(*operands, program=_program(func, task), func=func, task=task, batch=0)]


_declare = functools.partial(calling, joint_jvp=_jvp, batch=_batch, guard=_guard)
ode_solution = _declare("ode_solution", samples=functools.partial(_samples, 0))
ode_derivative = _declare(
    "ode_derivative", transpose=_transpose, samples=functools.partial(_samples, 1)
)
