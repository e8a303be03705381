"""Finding the first zero of some functions of the state within a step.

The state within a step is found by taking a shorter one, which is as accurate as any other. The
solver goes on from there.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr import tree
from funcarr.core.array import Array, from_numpy, scalar
from funcarr.core.interpret import interpret
from funcarr.core.program import Program
from funcarr.core.types import FLOAT64, INT64
from funcarr.scipy.integrate.stepping import Interval, Progress, Stepper
from funcarr.transforms.control.while_loop import while_trees

__all__ = ["Events", "Watch"]

_RESOLUTION = 4 * float(np.finfo(np.float64).eps)
_SECANTS = 12  # tries after which every other one bisects, for functions that jump


class Events(NamedTuple):
    """The user's events.

    Attributes:
        program: Their values, as a vector, from the state, the time and what they close over.
        directions: For each, 1 or -1 if it counts only when its value rises or falls, else 0.
        terminal: For each, how often it happens before the solver stops, or 0.
    """

    program: Program
    directions: tuple[int, ...]
    terminal: tuple[int, ...]

    def values(self, y: Array, t: Array, closure: Sequence[Array]) -> Array:
        time = p.cast(t, self.program.input_types[1].dtype)
        found: Array = interpret(self.program, [y, time, *closure])[0]
        return found


class _Bracket(NamedTuple):
    """Lengths of step that end before the first zero and after it, with the values there."""

    near: Array
    far: Array
    before: Array
    after: Array
    end: Progress  # after the step of length `far`
    moved: Array  # 1 if `far` changed last, and -1 if `near` did
    tries: Array


class Watch(NamedTuple):
    """The events during one interval.

    Attributes:
        unseen: Those that have not happened, if the solver has yet to move. As in SciPy, such an
            event counts if it begins at zero.
    """

    events: Events
    closure: Sequence[Array]
    interval: Interval
    unseen: Array

    def crossed(self, before: Progress, after: Progress) -> Array:
        """Which events happen in a step."""
        first, last = self._values(before), self._values(after)
        directions = from_numpy(np.array(self.events.directions))
        starts = (first == 0) & self.unseen & (before.elapsed == 0)
        rises = ((first < 0) | starts) & (last >= 0) & (directions >= 0)
        falls = ((first > 0) | starts) & (last <= 0) & (directions <= 0)
        return (rises | falls) & (after.elapsed != before.elapsed)

    def first(self, stepper: Stepper, before: Progress, after: Progress) -> tuple[Progress, Array]:
        """The step cut short at its first events, and which they are."""
        crossed, values = self.crossed(before, after), self._values(before)
        at_once = crossed & (values == 0)
        # With these signs each value falls to zero, and one that does not cross stays at 1.
        sign, h = fnp.sign(values), after.elapsed - before.elapsed
        is_sought = crossed & ~at_once.any()

        def heights(now: Progress) -> Array:
            return fnp.where(is_sought, sign * self._values(now), 1)

        def narrowed(bracket: _Bracket) -> _Bracket:
            length = _guess(bracket, margin)
            step = stepper.step(before, self.interval, fnp.sign(h) * length)
            now = after._replace(y=step.y, slope=step.slope, arrived=p.like(False, after.arrived))
            now = now._replace(elapsed=before.elapsed + fnp.sign(h) * length)
            return _replaced(bracket, length, heights(now), now)

        def is_wide(bracket: _Bracket) -> Array:
            return (bracket.far - bracket.near > 2 * margin) & (bracket.after < 0).any()

        reach = fnp.maximum(abs(before.elapsed), abs(after.elapsed))
        margin, zero = _RESOLUTION * reach, scalar(0, INT64)
        whole = _Bracket(
            scalar(0, FLOAT64), abs(h), heights(before), heights(after), after, zero, zero
        )
        last: _Bracket = while_trees(is_wide, narrowed, whole)
        end = tree.map(lambda a, b: p.select(at_once.any(), a, b), before, last.end)
        return end, at_once | (last.after <= 0)

    def _values(self, now: Progress) -> Array:
        return self.events.values(now.y[0], self.interval.start + now.elapsed, self.closure)


def _guess(bracket: _Bracket, margin: Array) -> Array:
    """Where the first of the secants is zero."""
    near, far, before, after, *_, tries = bracket
    part = fnp.where(after <= 0, before / (before - after), 1).min()
    part = fnp.where((part >= 0) & ((tries < _SECANTS) | (tries & 1 == 1)), part, 0.5)
    return fnp.clip(near + part * (far - near), near + margin, far - margin)


def _replaced(bracket: _Bracket, length: Array, heights: Array, now: Progress) -> _Bracket:
    """The Illinois rule: an end that stays twice has its values halved, so that it moves too."""
    near, far, before, after, end, moved, tries = bracket
    before, after = fnp.where(moved > 0, 0.5, 1) * before, fnp.where(moved < 0, 0.5, 1) * after
    one = p.like(1, moved)
    nearer = _Bracket(near, length, before, heights, now, one, tries + 1)
    further = _Bracket(length, far, heights, after, end, -one, tries + 1)
    has_crossed = (heights <= 0).any()
    chosen: _Bracket = tree.map(lambda a, b: p.select(has_crossed, a, b), nearer, further)
    return chosen
