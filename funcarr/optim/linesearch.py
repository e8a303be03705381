"""Searches for how far to go along the updates.

Their `update` also needs `params`, the `value` and `grad` there, and the `value_fn` that gave them.
Any other keywords go to `value_fn`.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import funcarr.numpy as np
from funcarr import debug, lax, tree
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.types import FLOAT32, real_dtype
from funcarr.numpy.arguments import check_option
from funcarr.optim import tree as trees
from funcarr.optim.base import GradientTransformationExtraArgs, Step, no_steps
from funcarr.pytree import PyTree
from funcarr.transforms.derivatives import value_and_grad

__all__ = [
    "ScaleByBacktrackingLinesearchState", "ScaleByZoomLinesearchState",
    "scale_by_backtracking_linesearch", "scale_by_zoom_linesearch", "value_and_grad_from_state",
]  # fmt: skip

Objective: TypeAlias = Callable[..., Array]

# An interpolated step must keep this share of the bracket from both of its ends.
_CUBIC_MARGIN, _QUADRATIC_MARGIN = 0.2, 0.1


class LinesearchInfo(NamedTuple):
    """The trials of the last search, and by how much the last of them missed each condition."""

    num_linesearch_steps: Array
    decrease_error: Array
    curvature_error: Array | None = None


class ScaleByZoomLinesearchState(NamedTuple):
    """The last step's length, and the value and gradient where it ended."""

    learning_rate: Array
    value: Array
    grad: PyTree
    info: LinesearchInfo


class ScaleByBacktrackingLinesearchState(NamedTuple):
    """The last step's length, the value where it ended, and any stored gradient."""

    learning_rate: Array
    value: Array
    grad: PyTree
    info: LinesearchInfo


def one_like(params: PyTree) -> Array:
    """1, in the precision for numbers that concern all the parameters."""
    return np.ones((), real_dtype(np.result_type(*tree.leaves(params), FLOAT32)))


def _excess(x: Array) -> Array:
    return np.where(np.isnan(x), np.inf, np.maximum(x, 0))


def _slope(gradient: PyTree, direction: PyTree) -> Array:
    return trees.vdot(tree.map(np.conj, gradient), direction).real


def _report(has_failed: Array, info: LinesearchInfo) -> None:
    message = "the line search gave up after {} trials, with a decrease that is {} too small"
    lax.cond(has_failed, lambda: debug.print(message, *info[:2]), lambda: None)


class _Point(NamedTuple):
    step: Array
    value: Array
    slope: Array


def _between(low: _Point, high: _Point, third: _Point) -> Array:
    """The minimum of a cubic through the points, or else of a parabola, or else the middle."""

    def bend(x: _Point) -> Array:
        """For a cubic, this is linear in the step."""
        gap = x.step - low.step
        return (x.value - low.value - low.slope * gap) / (gap * gap)

    width = high.step - low.step
    a = (bend(high) - bend(third)) / (high.step - third.step)
    b = bend(high) - a * width
    cubic = (np.sqrt(b * b - 3 * a * low.slope) - b) / (3 * a) / width
    parabola = -low.slope / (2 * bend(high)) / width
    share = np.where(abs(parabola - 0.5) < 0.5 - _QUADRATIC_MARGIN, parabola, 0.5)
    return low.step + width * np.where(abs(cubic - 0.5) < 0.5 - _CUBIC_MARGIN, cubic, share)


class _Bracket(NamedTuple):
    """Once it `is_closed`, an acceptable step lies between `low`, the best so far, and `high`."""

    low: _Point
    high: _Point
    dropped: _Point
    is_closed: Array

    def with_trial(self, trial: _Point, is_worse: Array) -> "_Bracket":
        low, high, _, is_closed = self
        is_past = trial.slope * np.where(is_closed, high.step - low.step, 1) >= 0
        closes = is_worse | is_past
        best = trees.where(is_worse, low, trial)
        far = trees.where(is_worse, trial, trees.where(is_past, low, high))
        dropped = trees.where(is_closed, trees.where(closes, high, low), best)
        return _Bracket(best, far, dropped, is_closed | closes)


class _Search(NamedTuple):
    """`last` and `safe` hold a step, a value and a gradient. The safe one decreases enough."""

    bracket: _Bracket
    last: tuple[Array, Array, PyTree]
    safe: tuple[Array, Array, PyTree]
    info: LinesearchInfo
    is_done: Array
    has_failed: Array


class _Zoom(NamedTuple):
    """Algorithms 3.5 and 3.6 of Nocedal and Wright's *Numerical Optimization*, as one loop."""

    most_trials: int
    longest: float
    tol: float
    growth: float
    slope_rtol: float
    curv_rtol: float
    approx_dec_rtol: float | None
    precision: float

    def errors(self, start: _Point, trial: _Point) -> tuple[Array, Array]:
        rise = trial.value - start.value
        decrease = rise - self.slope_rtol * trial.step * start.slope
        if self.approx_dec_rtol is not None:
            # Near the minimum values are all rounding, so slopes judge (Hager and Zhang, 2006).
            by_slope = trial.slope - (2 * self.slope_rtol - 1) * start.slope
            by_value = rise - self.approx_dec_rtol * abs(start.value)
            decrease = np.minimum(decrease, np.maximum(by_slope, by_value))
        return _excess(decrease), _excess(abs(trial.slope) - self.curv_rtol * abs(start.slope))

    def advance(
        self, along: Callable[[Array], tuple[_Point, PyTree]], start: _Point, guess: Array,
        search: _Search,
    ) -> _Search:  # fmt: skip
        (low, high, dropped, was_closed), count = search.bracket, search.info.num_linesearch_steps
        further = np.minimum(np.where(count == 0, guess, self.growth * low.step), self.longest)
        trial, gradient = along(np.where(was_closed, _between(low, high, dropped), further))
        decrease, curvature = self.errors(start, trial)
        is_worse = (decrease > 0) | ((trial.value >= low.value) & (count > 0))
        bracket = search.bracket.with_trial(trial, is_worse)
        last = trial.step, trial.value, gradient
        is_safer = (decrease <= self.tol) & (~was_closed | (trial.value < search.safe[1]))
        safe = trees.where(is_safer, last, search.safe)
        is_done = np.maximum(decrease, curvature) <= self.tol
        is_done |= ~bracket.is_closed & (trial.step >= self.longest)
        is_narrow = was_closed & (abs(high.step - low.step) <= self.precision) & (safe[0] > 0)
        has_failed = ~is_done & (is_narrow | (count + 1 >= self.most_trials))
        info = LinesearchInfo(count + 1, decrease, curvature)
        after = _Search(bracket, last, safe, info, is_done, has_failed)
        return _Search(*trees.cast_like(after, search))


def scale_by_zoom_linesearch(
    max_linesearch_steps: int, max_learning_rate: float | None = None, tol: float = 0.0,
    increase_factor: float = 2.0, slope_rtol: float = 1e-4, curv_rtol: float = 0.9,
    approx_dec_rtol: float | None = 1e-6, stepsize_precision: float = 1e-5,
    initial_guess_strategy: str = "keep", verbose: bool = False,
) -> GradientTransformationExtraArgs:  # fmt: skip
    """Scale the updates to meet Wolfe's strong conditions, or failing that to decrease enough.

    Args:
        max_linesearch_steps: The most trials.
        tol: By how much a condition may be missed.
        increase_factor: How the trials grow until they pass a minimum.
        slope_rtol: The value must fall by this share of what the first slope promises.
        curv_rtol: The slope must shrink to this share of the first.
        approx_dec_rtol: Where the value rises by less than this share, the slope judges the fall.
        stepsize_precision: It gives up on a bracket that is narrower.
        initial_guess_strategy: The first trial: "one", or "keep" for the last step's length.
        verbose: Whether to print when it gives up. The state's `info` always tells.
    """
    check_option("initial_guess_strategy", initial_guess_strategy, ("keep", "one"))
    longest = np.inf if max_learning_rate is None else max_learning_rate
    conditions = slope_rtol, curv_rtol, approx_dec_rtol, stepsize_precision
    zoom = _Zoom(max_linesearch_steps, longest, tol, increase_factor, *conditions)

    def init(params: PyTree) -> ScaleByZoomLinesearchState:
        one = one_like(params)
        info = LinesearchInfo(no_steps(), np.inf * one, np.inf * one)
        return ScaleByZoomLinesearchState(one, np.inf * one, trees.zeros_like(params), info)

    def update(
        updates: PyTree, state: PyTree, params: PyTree, *, value: Array, grad: PyTree,
        value_fn: Objective, **extra_args: object,
    ) -> Step:  # fmt: skip
        def along(step: Array) -> tuple[_Point, PyTree]:
            moved = trees.add_scale(params, step, updates)
            found, gradient = value_and_grad(value_fn)(moved, **extra_args)
            return _Point(step, found, _slope(gradient, updates)), gradient

        one, no = one_like(params), np.array(False)
        # For complex parameters, `grad` has been conjugated by the caller as the updates were.
        slope = trees.vdot(grad, updates).real
        start = _Point(*(np.asarray(x, one.dtype) for x in (0, value, slope)))
        here = start.step, start.value, trees.cast_like(grad, state.grad)
        info = state.info._replace(num_linesearch_steps=no_steps())
        guess = state.learning_rate if initial_guess_strategy == "keep" else one
        search = lax.while_loop(
            lambda search: ~(search.is_done | search.has_failed),
            functools.partial(zoom.advance, along, start, guess),
            _Search(_Bracket(start, start, start, no), here, here, info, no, no),
        )
        if verbose:
            _report(search.has_failed, search.info)
        falls_back = (search.safe[0] > 0) | np.isinf(search.info.decrease_error)
        step, *end = trees.where(search.has_failed & falls_back, search.safe, search.last)
        return trees.scale(step, updates), ScaleByZoomLinesearchState(
            step, end[0], end[1], search.info
        )

    return GradientTransformationExtraArgs(init, update)


def scale_by_backtracking_linesearch(
    max_backtracking_steps: int, slope_rtol: float = 1e-4, decrease_factor: float = 0.8,
    increase_factor: float = 1.5, max_learning_rate: float = 1.0, atol: float = 0.0,
    rtol: float = 0.0, store_grad: bool = False, verbose: bool = False,
) -> GradientTransformationExtraArgs:  # fmt: skip
    """Shorten the updates until the value falls by `slope_rtol` of what the slope promises.

    The first trial is the last step times `increase_factor`. `atol` and `rtol` allow for noise in
    the value. `value_and_grad_from_state` needs `store_grad`.
    """

    def init(params: PyTree) -> ScaleByBacktrackingLinesearchState:
        one, gradient = one_like(params), trees.zeros_like(params) if store_grad else None
        info = LinesearchInfo(no_steps(), np.inf * one)
        return ScaleByBacktrackingLinesearchState(one, np.inf * one, gradient, info)

    def update(
        updates: PyTree, state: PyTree, params: PyTree, *, value: Array, grad: PyTree,
        value_fn: Objective, **extra_args: object,
    ) -> Step:  # fmt: skip
        objective, slope = functools.partial(value_fn, **extra_args), _slope(grad, updates)

        def goes_on(search: PyTree) -> Array:
            count, error, _ = search[2]
            return np.asarray((error > atol) & (count <= max_backtracking_steps))

        def shorten(search: PyTree) -> PyTree:
            step, _, (count, *_) = search
            step = np.where(count == 0, step, decrease_factor * step)
            found = objective(trees.add_scale(params, step, updates))
            error = _excess(found - (1 + rtol) * value - slope_rtol * step * slope)
            return trees.cast_like((step, found, LinesearchInfo(count + 1, error)), search)

        first = np.minimum(increase_factor * state.learning_rate, max_learning_rate)
        step, found, info = lax.while_loop(
            goes_on, shorten, (first, state.value, init(params).info)
        )
        if verbose:
            _report(info.decrease_error > atol, info)
        is_lost = np.isinf(info.decrease_error)
        step, found = np.where(is_lost, 0, step), np.where(is_lost, value, found)
        moved = trees.add_scale(params, step, updates)
        gradient = value_and_grad(objective)(moved)[1] if store_grad else None
        after = ScaleByBacktrackingLinesearchState(step, found, gradient, info)
        return trees.scale(step, updates), trees.cast_like(after, state)

    return GradientTransformationExtraArgs(init, update)


def value_and_grad_from_state(value_fn: Objective) -> Callable[..., tuple[Array, PyTree]]:
    """Like `value_and_grad`, but given `state=`, it takes what the line search has computed.

    That is right only if the parameters moved by the last updates, and the function is the same.
    """

    def evaluate(params: PyTree, *args: object, state: PyTree, **kwargs: object) -> PyTree:
        stored = trees.get(state, "value"), trees.get(state, "grad")
        if stored[0] is None or stored[1] is None:
            raise error(ValueError, "the state has no value and gradient, as a line search's has")
        anew = lambda: trees.cast_like(value_and_grad(value_fn)(params, *args, **kwargs), stored)
        return lax.cond(np.isfinite(stored[0]), lambda: stored, anew)

    return evaluate
