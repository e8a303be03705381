"""Wrappers that decide when an optimiser steps, and with which settings."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy

import funcarr.numpy as np
from funcarr import lax, tree
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.types import FLOAT32, DTypeLike, is_inexact, real_dtype
from funcarr.optim.base import (
    GradientTransformation,
    GradientTransformationExtraArgs,
    Step,
    incremented,
    no_steps,
    with_extra_args_support,
)
from funcarr.optim.tree_utils import tree_cast_like, tree_norm, tree_where, tree_zeros_like
from funcarr.pytree import PyTree

__all__ = [
    "ApplyIfFiniteState", "InjectHyperparamsState", "MultiSteps", "MultiStepsState",
    "apply_if_finite", "inject_hyperparams", "skip_large_updates", "skip_not_finite",
]  # fmt: skip

Verdict: TypeAlias = tuple[Array, PyTree]


def _step_if(
    is_due: Array, inner: GradientTransformation, updates: PyTree, state: PyTree, params: PyTree,
    extra_args: dict[str, object],
) -> Step:  # fmt: skip
    """A step of `inner`, or else zeros and the same state."""
    idle = tree_zeros_like(updates), state
    update = with_extra_args_support(inner).update
    step = lambda: tree_cast_like(tuple(update(updates, state, params, **extra_args)), idle)
    result: Step = lax.cond(is_due, step, lambda: idle)
    return result


def _count_not_finite(updates: PyTree) -> Array:
    return np.asarray(sum(np.sum(~np.isfinite(x)) for x in tree.leaves(updates)))


class ApplyIfFiniteState(NamedTuple):
    """The latest run of bad gradients, whether the last was finite, and the count of bad ones."""

    notfinite_count: Array
    last_finite: Array
    total_notfinite: Array
    inner_state: PyTree


def apply_if_finite(
    inner: GradientTransformation, max_consecutive_errors: int
) -> GradientTransformationExtraArgs:
    """Pass over gradients that hold NaN or infinity, until there are too many in a row."""

    def init(params: PyTree) -> ApplyIfFiniteState:
        return ApplyIfFiniteState(no_steps(), np.array(True), no_steps(), inner.init(params))

    def update(updates: PyTree, state: PyTree, params: PyTree = None, **extra_args: object) -> Step:
        is_finite, total = _count_not_finite(updates) == 0, state.total_notfinite
        run = np.where(is_finite, 0, incremented(state.notfinite_count))
        is_due = is_finite | (run > max_consecutive_errors)
        updates, after = _step_if(is_due, inner, updates, state.inner_state, params, extra_args)
        total = np.where(is_finite, total, incremented(total))
        return updates, ApplyIfFiniteState(run, is_finite, total, after)

    return GradientTransformationExtraArgs(init, update)


def skip_not_finite(updates: PyTree, gradient_step: Array, params: PyTree) -> Verdict:
    """For `MultiSteps`: pass over gradients that hold NaN or infinity."""
    count = _count_not_finite(updates)
    return count > 0, {"should_skip": count > 0, "num_not_finite": count}


def skip_large_updates(
    updates: PyTree, gradient_step: Array, params: PyTree, max_squared_norm: float
) -> Verdict:
    """For `MultiSteps`: pass over gradients unless their squared norm is below a limit."""
    size = tree_norm(updates, squared=True)
    skips = ~(size < max_squared_norm)
    return skips, {"should_skip": skips, "norm_squared": size}


def _skip_none(updates: PyTree, gradient_step: Array, params: PyTree) -> Verdict:
    return np.array(False), ()


class MultiStepsState(NamedTuple):
    """The gradients gathered since the last step, how many they are, and the steps so far."""

    mini_step: Array
    gradient_step: Array
    inner_opt_state: PyTree
    acc_grads: PyTree
    skip_state: PyTree = ()


class MultiSteps:
    """An optimiser that gathers several gradients for each step, and gives zeros in between.

    Args:
        every_k_schedule: How many gradients, or a function that gives it from the steps so far.
        use_grad_mean: Whether a step takes their mean, and not their sum.
        should_skip_update_fn: From `(gradients, steps, params)`, whether to leave these gradients
            out, and anything to keep as `skip_state`.
        accumulator_dtype: By default that of the parameters, but at least single precision.
    """

    def __init__(
        self, opt: GradientTransformation, every_k_schedule: int | Callable[[Array], int | Array],
        use_grad_mean: bool = True, should_skip_update_fn: Callable[..., Verdict] | None = None,
        accumulator_dtype: DTypeLike | None = None,
    ) -> None:  # fmt: skip
        if not callable(every_k_schedule) and every_k_schedule < 1:
            raise error(ValueError, f"a step needs at least one gradient, not {every_k_schedule}")
        self.inner_opt = with_extra_args_support(opt)
        self._every, self._averages, self._dtype = (
            every_k_schedule,
            use_grad_mean,
            accumulator_dtype,
        )
        self._verdict = should_skip_update_fn or _skip_none

    def init(self, params: PyTree) -> MultiStepsState:
        """The state before any gradient."""
        totals = tree.map(lambda x: np.zeros_like(x, self._dtype), params)
        if self._dtype is None:
            totals = tree.map(p.at_least_single, totals)
        _, report = self._verdict(tree_zeros_like(params), no_steps(), params)
        return MultiStepsState(no_steps(), no_steps(), self.inner_opt.init(params), totals, report)

    def update(
        self, updates: PyTree, state: MultiStepsState, params: PyTree = None, **extra_args: object
    ) -> tuple[PyTree, MultiStepsState]:
        """The updates and the next state, as for any optimiser."""
        seen, steps, inner_state, before, _ = state
        skips, report = self._verdict(updates, steps, params)

        def gathered(total: Array, x: Array) -> Array:
            return total + ((x - total) / (seen + 1).astype(total.dtype) if self._averages else x)

        totals = tree_where(skips, before, tree.map(gathered, before, updates))
        seen = np.where(skips, seen, incremented(seen))
        needed = self._every(steps) if callable(self._every) else self._every
        is_due, gradients = (
            np.logical_not(skips) & (seen >= needed),
            tree_cast_like(totals, updates),
        )
        updates, after = _step_if(
            is_due, self.inner_opt, gradients, inner_state, params, extra_args
        )
        anew = 0, incremented(steps), tree_zeros_like(totals)
        seen, steps, totals = tree_where(is_due, anew, (seen, steps, totals))
        return updates, MultiStepsState(seen, steps, after, tree_cast_like(totals, before), report)

    def has_updated(self, state: MultiStepsState) -> Array:
        """Whether no gradient has been gathered since the latest step."""
        return (state.mini_step == 0) & (state.gradient_step > 0)

    def gradient_transformation(self) -> GradientTransformationExtraArgs:
        """`init` and `update` as a pair."""
        return GradientTransformationExtraArgs(self.init, self.update)


class InjectHyperparamsState(NamedTuple):
    """The number of steps, the settings by name, and the state of the optimiser itself."""

    count: Array  # type: ignore[assignment]
    hyperparams: dict[str, Array]
    inner_state: PyTree


def _settings(values: dict[str, PyTree], like: PyTree, dtype: DTypeLike | None) -> dict[str, Array]:
    """As arrays. Floats get the parameters' precision, so that they do not widen the updates."""
    if dtype is None:
        dtype = real_dtype(np.result_type(*tree.leaves(like), FLOAT32))
    arrays = {name: np.asarray(x) for name, x in values.items()}
    return {name: x.astype(dtype) if is_inexact(x.dtype) else x for name, x in arrays.items()}


def inject_hyperparams(
    inner_factory: Callable[..., GradientTransformation], static_args: str | Iterable[str] = (),
    hyperparam_dtype: DTypeLike | None = None,
) -> Callable[..., GradientTransformationExtraArgs]:  # fmt: skip
    """Like `inner_factory`, but its numeric arguments are in the state, where they can be changed.

    Any of them may be a schedule. `static_args` names numbers and functions to pass as they are.

    >>> from funcarr import optim
    >>> optimizer = inject_hyperparams(optim.sgd)(learning_rate=0.5)
    >>> state = optimizer.init(1.0)
    >>> state.hyperparams["learning_rate"] = 0.25
    >>> optimizer.update(2.0, state)[0]
    Array(-0.5, dtype=float64)
    """
    static = {static_args} if isinstance(static_args, str) else set(static_args)
    signature = inspect.signature(inner_factory)
    if unknown := static - set(signature.parameters):
        raise error(ValueError, f"`static_args` names {unknown}, which the optimiser does not take")

    @functools.wraps(inner_factory)
    def factory(*args: object, **kwargs: object) -> GradientTransformationExtraArgs:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = {name: x for name, x in bound.arguments.items() if name not in static}
        # A class, such as a dtype, is callable too.
        schedules = {k: x for k, x in given.items() if callable(x) and not isinstance(x, type)}
        numeric = int | float | Array | numpy.ndarray | numpy.number
        numbers = {k: x for k, x in given.items() if isinstance(x, numeric) and type(x) is not bool}

        def made(
            values: PyTree, count: Array, like: PyTree
        ) -> tuple[PyTree, GradientTransformation]:
            now = values | {name: schedule(count) for name, schedule in schedules.items()}
            settings = _settings(now, like, hyperparam_dtype)
            call = inspect.BoundArguments(signature, bound.arguments | settings)
            return settings, with_extra_args_support(inner_factory(*call.args, **call.kwargs))

        def init(params: PyTree) -> InjectHyperparamsState:
            settings, inner = made(numbers, no_steps(), params)
            return InjectHyperparamsState(no_steps(), settings, inner.init(params))

        def update(updates: PyTree, state: PyTree, params: PyTree = None, **extra: object) -> Step:
            settings, inner = made(state.hyperparams, state.count, updates)
            updates, after = inner.update(updates, state.inner_state, params, **extra)
            return updates, InjectHyperparamsState(incremented(state.count), settings, after)

        return GradientTransformationExtraArgs(init, update)

    return factory
