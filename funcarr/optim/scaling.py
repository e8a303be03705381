"""The steps that optimisers are chained from: scaling, clipping, decay and running moments."""

from collections.abc import Callable
from typing import NamedTuple

import funcarr.numpy as np
from funcarr import tree
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import DTypeLike
from funcarr.optim.base import (
    GradientTransformation,
    Step,
    global_norm,
    incremented,
    masked,
    no_steps,
    squared,
    stateless,
)
from funcarr.optim.schedules import ScalarOrSchedule, Schedule
from funcarr.optim.tree_utils import tree_cast_like, tree_scale
from funcarr.pytree import PyTree

__all__ = [
    "EmaState", "ScaleByAdamState", "ScaleByLionState", "ScaleByRmsState", "ScaleByRssState",
    "ScaleByScheduleState", "TraceState", "add_decayed_weights", "clip", "clip_by_global_norm",
    "ema", "scale", "scale_by_adam", "scale_by_learning_rate", "scale_by_lion", "scale_by_rms",
    "scale_by_rss", "scale_by_schedule", "scale_by_stddev", "trace",
]  # fmt: skip


class ScaleByScheduleState(NamedTuple):
    """The number of steps so far."""

    count: Array  # type: ignore[assignment]


class TraceState(NamedTuple):
    """The momentum."""

    trace: PyTree


class EmaState(NamedTuple):
    """The number of steps, and the running mean."""

    count: Array  # type: ignore[assignment]
    ema: PyTree


class ScaleByAdamState(NamedTuple):
    """The number of steps, and the running means of the gradient and of its square."""

    count: Array  # type: ignore[assignment]
    mu: PyTree
    nu: PyTree


class ScaleByRmsState(NamedTuple):
    """The same as Adam's, with `mu` None unless the mean is subtracted."""

    count: Array  # type: ignore[assignment]
    mu: PyTree
    nu: PyTree


class ScaleByLionState(NamedTuple):
    """The number of steps, and the running mean of the gradient."""

    count: Array  # type: ignore[assignment]
    mu: PyTree


class ScaleByRssState(NamedTuple):
    """The sum of the squared gradients."""

    sum_of_squares: PyTree


def _filled(params: PyTree, value: float = 0.0, dtype: DTypeLike | None = None) -> PyTree:
    return tree.map(lambda x: np.full_like(x, value, dtype), params)


def _filled_real(params: PyTree, value: float = 0.0) -> PyTree:
    return _filled(tree.map(np.real, params), value)


def _mean(
    values: PyTree, means: PyTree, decay: float, of: Callable[[Array], Array] = np.asarray
) -> PyTree:
    """The running means, moved towards a function `of` the values."""
    return tree.map(lambda x, mean: (1 - decay) * of(x) + decay * mean, values, means)


def _unbiased(means: PyTree, decay: float, count: Array) -> PyTree:
    """Running means, corrected for having started from zero."""
    return tree_scale(1 / (1 - np.power(decay, count.astype(np.float64))), means)


def scale(step_size: ArrayLike) -> GradientTransformation:
    """Multiply the updates by a number."""
    return stateless(lambda updates, _: tree_scale(step_size, updates))


def scale_by_schedule(step_size_fn: Schedule) -> GradientTransformation:
    """Multiply the updates by a function of the number of earlier steps."""

    def update(updates: PyTree, state: PyTree, params: PyTree = None) -> Step:
        after = ScaleByScheduleState(incremented(state.count))
        return tree_scale(step_size_fn(state.count), updates), after

    return GradientTransformation(lambda params: ScaleByScheduleState(no_steps()), update)


def scale_by_learning_rate(
    learning_rate: ScalarOrSchedule, *, flip_sign: bool = True
) -> GradientTransformation:
    """Multiply the updates by minus the learning rate, which may be a schedule."""
    sign = -1 if flip_sign else 1
    if callable(learning_rate):
        return scale_by_schedule(lambda count: sign * learning_rate(count))
    return scale(sign * learning_rate)


def clip(max_delta: float | Array) -> GradientTransformation:
    """Limit each element to the range from `-max_delta` to `max_delta`."""
    return stateless(lambda xs, _: tree.map(lambda x: np.clip(x, -max_delta, max_delta), xs))


def clip_by_global_norm(max_norm: ArrayLike) -> GradientTransformation:
    """Shrink the updates, if need be, until their `global_norm` is `max_norm`."""

    def clipped(updates: PyTree, params: PyTree) -> PyTree:
        norm = global_norm(updates)
        return tree_scale(np.where(norm <= max_norm, 1.0, max_norm / norm), updates)

    return stateless(clipped)


def add_decayed_weights(
    weight_decay: ScalarOrSchedule = 0.0, mask: PyTree = None
) -> GradientTransformation:
    """Add `weight_decay` times the parameters, or those that a mask selects as in `masked`."""
    scaled = scale_by_learning_rate(weight_decay, flip_sign=False)

    def update(updates: PyTree, state: PyTree, params: PyTree = None) -> Step:
        if params is None and updates is not None:
            raise error(ValueError, "weight decay needs params: `update(gradients, state, params)`")
        decays, state = scaled.update(params, state)
        return tree.map(np.add, updates, decays), state

    decay = GradientTransformation(scaled.init, update)
    return decay if mask is None else masked(decay, mask)


def trace(
    decay: float, nesterov: bool = False, accumulator_dtype: DTypeLike | None = None
) -> GradientTransformation:
    """Momentum: each update plus `decay` times the last result."""

    def pushed(updates: PyTree, momentum: PyTree) -> PyTree:
        return tree.map(np.add, updates, tree_scale(decay, momentum))

    def update(updates: PyTree, state: PyTree, params: PyTree = None) -> Step:
        new = pushed(updates, state.trace)
        return pushed(updates, new) if nesterov else new, TraceState(
            tree_cast_like(new, state.trace)
        )

    return GradientTransformation(lambda x: TraceState(_filled(x, 0, accumulator_dtype)), update)


def ema(
    decay: float, debias: bool = True, accumulator_dtype: DTypeLike | None = None
) -> GradientTransformation:
    """The exponential moving average of the updates."""

    def update(updates: PyTree, state: PyTree, params: PyTree = None) -> Step:
        count, mean = incremented(state.count), _mean(updates, state.ema, decay)
        result = _unbiased(mean, decay, count) if debias else mean
        return result, EmaState(count, tree_cast_like(mean, state.ema))

    return GradientTransformation(
        lambda params: EmaState(no_steps(), _filled(params, 0, accumulator_dtype)), update
    )


def scale_by_adam(
    b1: float = 0.9, b2: float = 0.999, eps: float = 1e-8, eps_root: float = 0.0,
    mu_dtype: DTypeLike | None = None, *, nesterov: bool = False,
) -> GradientTransformation:  # fmt: skip
    """The running mean of the gradient, over the root of that of its square."""

    def init(params: PyTree) -> ScaleByAdamState:
        return ScaleByAdamState(no_steps(), _filled(params, 0, mu_dtype), _filled_real(params))

    def update(updates: PyTree, state: PyTree, params: PyTree = None) -> Step:
        count = incremented(state.count)
        mu, nu = _mean(updates, state.mu, b1), _mean(updates, state.nu, b2, squared)
        if nesterov:
            first = _mean(_unbiased(updates, b1, count), _unbiased(mu, b1, incremented(count)), b1)
        else:
            first = _unbiased(mu, b1, count)
        second = _unbiased(nu, b2, count)
        steps = tree.map(lambda m, v: m / (np.sqrt(v + eps_root) + eps), first, second)
        return steps, tree_cast_like(ScaleByAdamState(count, mu, nu), state)

    return GradientTransformation(init, update)


def _over_spread(
    centered: bool, decay: float, eps: float, start: float, eps_in_sqrt: bool, debias: bool
) -> GradientTransformation:
    def init(params: PyTree) -> ScaleByRmsState:
        mu = _filled(params) if centered else None
        return ScaleByRmsState(no_steps(), mu, _filled_real(params, start))

    def divided(x: Array, spread: Array) -> Array:
        return x / (np.sqrt(spread + eps) if eps_in_sqrt else np.sqrt(spread) + eps)

    def update(updates: PyTree, state: PyTree, params: PyTree = None) -> Step:
        count, nu = incremented(state.count), _mean(updates, state.nu, decay, squared)
        mu = _mean(updates, state.mu, decay) if centered else None
        first, second = _unbiased((mu, nu), decay, count) if debias else (mu, nu)
        if centered:
            second = tree.map(lambda m, v: v - squared(m), first, second)
        return tree.map(divided, updates, second), tree_cast_like(
            ScaleByRmsState(count, mu, nu), state
        )

    return GradientTransformation(init, update)


def scale_by_rms(
    decay: float = 0.9, eps: float = 1e-8, initial_scale: float = 0.0, eps_in_sqrt: bool = True,
    bias_correction: bool = False,
) -> GradientTransformation:  # fmt: skip
    """Divide the updates by their running root mean square."""
    return _over_spread(False, decay, eps, initial_scale, eps_in_sqrt, bias_correction)


def scale_by_stddev(
    decay: float = 0.9, eps: float = 1e-8, initial_scale: float = 0.0, eps_in_sqrt: bool = True,
    bias_correction: bool = False,
) -> GradientTransformation:  # fmt: skip
    """Divide the updates by their running standard deviation."""
    return _over_spread(True, decay, eps, initial_scale, eps_in_sqrt, bias_correction)


def scale_by_rss(
    initial_accumulator_value: float = 0.1, eps: float = 1e-7
) -> GradientTransformation:
    """Divide the updates by the root of the sum of all their squares so far."""

    def update(updates: PyTree, state: PyTree, params: PyTree = None) -> Step:
        sums = tree.map(lambda x, total: total + squared(x), updates, state.sum_of_squares)
        steps = tree.map(lambda x, s: np.where(s > 0, x / np.sqrt(s + eps), 0), updates, sums)
        return steps, tree_cast_like(ScaleByRssState(sums), state)

    return GradientTransformation(
        lambda params: ScaleByRssState(_filled_real(params, initial_accumulator_value)), update
    )


def scale_by_lion(
    b1: float = 0.9, b2: float = 0.99, mu_dtype: DTypeLike | None = None
) -> GradientTransformation:
    """The sign of a blend of the gradient and its running mean."""

    def update(updates: PyTree, state: PyTree, params: PyTree = None) -> Step:
        after = ScaleByLionState(incremented(state.count), _mean(updates, state.mu, b2))
        return tree.map(np.sign, _mean(updates, state.mu, b1)), tree_cast_like(after, state)

    return GradientTransformation(
        lambda params: ScaleByLionState(no_steps(), _filled(params, 0, mu_dtype)), update
    )
