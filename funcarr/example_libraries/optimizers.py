"""Optimisers as triples of functions, whose state holds the parameters.

A step size is a number, or a function of the step's number.

>>> init, update, get_params = sgd(0.25)
>>> get_params(update(0, {"w": 2.0}, init({"w": 1.0})))
{'w': Array(0.5, dtype=float64)}
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, ParamSpec, TypeAlias

import funcarr.numpy as np
from funcarr import optim, pytree, tree
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import INT32
from funcarr.optim.base import GradientTransformation, Step
from funcarr.optim.schedules import ScalarOrSchedule, Schedule
from funcarr.optim.tree_utils import with_fields
from funcarr.pytree import PyTree, PyTreeDef

__all__ = [
    "JoinPoint", "Optimizer", "OptimizerState", "adagrad", "adam", "adamax", "clip_grads",
    "constant", "exponential_decay", "inverse_time_decay", "l2_norm", "make_schedule", "momentum",
    "nesterov", "optimizer", "pack_optimizer_state", "piecewise_constant", "polynomial_decay",
    "rmsprop", "rmsprop_momentum", "sgd", "sm3", "unpack_optimizer_state",
]  # fmt: skip

Options = ParamSpec("Options")
Params: TypeAlias = PyTree
Triple: TypeAlias = tuple[Callable[..., PyTree], Callable[..., PyTree], Callable[..., PyTree]]


@dataclasses.dataclass(frozen=True)
class OptimizerState:
    """The leaves of each parameter's state, the parameters' structure, and that of each state."""

    packed_state: tuple[list[PyTree], ...]
    tree_def: PyTreeDef
    subtree_defs: tuple[PyTreeDef, ...]

    def __iter__(self) -> Iterator[PyTree]:
        return iter((self.packed_state, self.tree_def, self.subtree_defs))

    def __getitem__(self, index: int) -> PyTree:
        return tuple(self)[index]


class Optimizer(NamedTuple):
    """`state = init_fn(params)`, `state = update_fn(i, gradients, state)`, `params_fn(state)`."""

    init_fn: Callable[[Params], OptimizerState]
    update_fn: Callable[[int | Array, PyTree, OptimizerState], OptimizerState]
    params_fn: Callable[[OptimizerState], Params]


def _packed(states: Sequence[PyTree], structure: PyTreeDef) -> OptimizerState:
    flat = list(map(tree.flatten, states))
    return OptimizerState(tuple(x for x, _ in flat), structure, tuple(x for _, x in flat))


def _states(state: OptimizerState) -> list[PyTree]:
    return list(map(tree.unflatten, state.subtree_defs, state.packed_state))


# The states themselves are the children, as a static structure for each is slow to compare.
pytree.register_node(
    OptimizerState,
    lambda state: (_states(state), state.tree_def),
    lambda structure, states: _packed(states, structure),
)


def optimizer(opt_maker: Callable[Options, Triple]) -> Callable[Options, Optimizer]:
    """Decorate a function that gives an optimiser of one array, so that it gives one of trees."""

    @functools.wraps(opt_maker)
    def for_trees(*args: Options.args, **kwargs: Options.kwargs) -> Optimizer:
        init, update, get_params = opt_maker(*args, **kwargs)

        def init_fn(x0_tree: Params) -> OptimizerState:
            leaves, structure = tree.flatten(x0_tree)
            return _packed(list(map(init, leaves)), structure)

        def update_fn(
            i: int | Array, grad_tree: PyTree, opt_state: OptimizerState
        ) -> OptimizerState:
            gradients, structure = tree.flatten(grad_tree)
            if structure != opt_state.tree_def:
                trees = (
                    f"the gradients are a {structure}, and the parameters a {opt_state.tree_def}"
                )
                raise error(TypeError, f"the trees must match, but {trees}")
            states = [update(i, g, x) for g, x in zip(gradients, _states(opt_state))]
            after = _packed(states, opt_state.tree_def)
            if after.subtree_defs != opt_state.subtree_defs:
                raise error(TypeError, "an update must keep the structure of the state")
            return after

        def params_fn(opt_state: OptimizerState) -> Params:
            return opt_state.tree_def.unflatten(map(get_params, _states(opt_state)))

        return Optimizer(init_fn, update_fn, params_fn)

    return for_trees


@optimizer
def _stepping(step_size: ScalarOrSchedule, make: Callable[..., GradientTransformation]) -> Triple:
    """An optimiser of `optim`, made from the step size. The caller counts the steps for it."""
    schedule = make_schedule(step_size)

    def update(i: int | Array, gradient: Array, state: PyTree) -> PyTree:
        x, moments = state
        moments = with_fields(moments, {"count": np.asarray(i, INT32)})
        change, moments = make(schedule(i)).update(gradient, moments, x)
        return optim.apply_updates(x, change), moments

    def init(x0: ArrayLike) -> PyTree:
        x = np.asarray(x0, np.result_type(x0, 1.0))
        return x, make(1.0).init(x)

    return init, update, lambda state: state[0]


def _along(step_size: ScalarOrSchedule, *direction: GradientTransformation) -> Optimizer:
    return _stepping(step_size, lambda x: optim.chain(*direction, optim.scale_by_learning_rate(x)))


def sgd(step_size: ScalarOrSchedule) -> Optimizer:
    """Gradient descent."""
    return _along(step_size)


def momentum(step_size: ScalarOrSchedule, mass: float) -> Optimizer:
    """Gradient descent with momentum."""
    return _along(step_size, optim.trace(mass))


def nesterov(step_size: ScalarOrSchedule, mass: float) -> Optimizer:
    """Gradient descent with Nesterov's momentum."""
    return _along(step_size, optim.trace(mass, nesterov=True))


def adagrad(step_size: ScalarOrSchedule, momentum: float = 0.9) -> Optimizer:
    """The running mean of Adagrad's steps."""
    return _along(step_size, optim.scale_by_rss(0.0, 0.0), optim.ema(momentum, debias=False))


def rmsprop(step_size: ScalarOrSchedule, gamma: float = 0.9, eps: float = 1e-8) -> Optimizer:
    """Steps divided by the gradient's running root mean square."""
    return _along(step_size, optim.scale_by_rms(gamma, eps))


def rmsprop_momentum(
    step_size: ScalarOrSchedule, gamma: float = 0.9, eps: float = 1e-8, momentum: float = 0.9
) -> Optimizer:
    """`rmsprop` with momentum."""
    return _stepping(step_size, lambda rate: optim.rmsprop(rate, gamma, eps, momentum=momentum))


def adam(
    step_size: ScalarOrSchedule, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-8
) -> Optimizer:
    """Adam."""
    return _along(step_size, optim.scale_by_adam(b1, b2, eps))


def adamax(
    step_size: ScalarOrSchedule, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-8
) -> Optimizer:
    """Adam, with the gradient's decaying peak in the place of its root mean square."""
    mean = optim.ema(b1)

    def update(gradient: Array, state: PyTree, params: None = None) -> Step:
        smooth, after = mean.update(gradient, state[0])
        peak = np.maximum(b2 * state[1], np.abs(gradient)).astype(state[1].dtype)
        return smooth / (peak + eps), (after, peak)

    init = lambda x: (mean.init(x), np.zeros_like(x.real))
    return _along(step_size, GradientTransformation(init, update))


def sm3(step_size: ScalarOrSchedule, momentum: float = 0.9) -> Optimizer:
    """Like `adagrad`, but it keeps only the greatest sum of squares in each row and each column."""

    def peaks(sums: Array) -> list[Array]:
        others = [p.other_axes(sums.ndim, [axis]) for axis in range(sums.ndim)] or [()]
        return [np.max(sums, axes, keepdims=True, initial=0) for axes in others]

    def update(gradient: Array, state: PyTree, params: None = None) -> Step:
        sums = (functools.reduce(np.minimum, state) + gradient**2).astype(state[0].dtype)
        return np.where(sums > 0, gradient / np.sqrt(sums), 0), peaks(sums)

    covered = GradientTransformation(lambda x: peaks(np.zeros_like(x)), update)
    return _along(step_size, covered, optim.ema(momentum, debias=False))


def constant(step_size: float) -> Schedule:
    """The same size at every step."""
    return optim.constant_schedule(step_size)


def exponential_decay(step_size: float, decay_steps: int, decay_rate: float) -> Schedule:
    """A factor of `decay_rate` every `decay_steps`."""
    return optim.exponential_decay(step_size, decay_steps, decay_rate)


def inverse_time_decay(
    step_size: float, decay_steps: int, decay_rate: float, staircase: bool = False
) -> Schedule:
    """A divisor that grows by `decay_rate` every `decay_steps`, steadily or in jumps."""
    return lambda i: (
        step_size / (1 + decay_rate * (i // decay_steps if staircase else i / decay_steps))
    )


def polynomial_decay(
    step_size: float, decay_steps: int, final_step_size: float, power: float = 1.0
) -> Schedule:
    """From one size to another, as a power of the share of `decay_steps` that is left."""
    return optim.polynomial_schedule(step_size, final_step_size, power, decay_steps)


def piecewise_constant(boundaries: ArrayLike, values: ArrayLike) -> Schedule:
    """Each value up to and including the next boundary."""
    ends, sizes = np.asarray(boundaries), np.asarray(values)
    if ends.ndim != 1 or sizes.shape != (len(ends) + 1,):
        raise error(ValueError, f"the boundaries {ends.type} need one more value: {sizes.type}")
    return lambda i: sizes[np.sum(i > ends)]


def make_schedule(scalar_or_schedule: ScalarOrSchedule) -> Schedule:
    """A schedule as it is, or a number as a `constant` one."""
    if callable(scalar_or_schedule):
        return scalar_or_schedule
    if np.ndim(scalar_or_schedule):
        raise error(TypeError, f"a step size is a number or a function: {scalar_or_schedule!r}")
    return lambda i: scalar_or_schedule


def l2_norm(tree: PyTree) -> Array:
    """The Euclidean norm of all the leaves together."""
    return optim.global_norm(tree)


def clip_grads(grad_tree: PyTree, max_norm: ArrayLike) -> PyTree:
    """The gradients, shrunk if need be until their `l2_norm` is `max_norm`."""
    return optim.clip_by_global_norm(max_norm).update(grad_tree, optim.EmptyState())[0]


class JoinPoint:
    """A leaf that holds the state of one parameter."""

    def __init__(self, subtree: PyTree) -> None:
        self.subtree = subtree

    def __iter__(self) -> Iterator[PyTree]:
        yield self.subtree


def unpack_optimizer_state(opt_state: OptimizerState) -> PyTree:
    """The parameters' tree, with a `JoinPoint` at each leaf."""
    return opt_state.tree_def.unflatten(map(JoinPoint, _states(opt_state)))


def pack_optimizer_state(marked_pytree: PyTree) -> OptimizerState:
    """The inverse of `unpack_optimizer_state`."""
    points, structure = tree.flatten(marked_pytree)
    return _packed([point.subtree for point in points], structure)
