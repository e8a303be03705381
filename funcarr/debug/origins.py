"""Which line, operation and pass an equation comes from.

A transform goes through equations with `core.interpret.walk`. Whatever it records meanwhile
inherits the origin of the one that it has reached, unless the user's own code records it.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

from funcarr.core.lines import Line, is_users
from funcarr.core.modes import Role
from funcarr.core.program import Equation

__all__ = ["Located", "Origin", "Walks", "running_origin"]

_FILLING = ("funcarr.scipy.special", "funcarr.scipy.stats")


class Origin(NamedTuple):
    """A line of the user's, and for part of a derivative, the operation that it belongs to."""

    line: Line
    operation: str | None = None
    role: Role = "value"
    fills: str | None = None  # a package called there that puts NaN or infinity outside a domain


class Located(Equation):
    """An equation with an origin. That counts in comparisons, which keeps all caches apart."""

    origin: Origin

    @staticmethod
    def at(origin: Origin, equation: Equation) -> "Located":
        result = Located(*equation)
        result.origin = origin
        return result

    def _replace(self, /, **changes: Any) -> "Located":
        return Located.at(self.origin, super()._replace(**changes))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Located) and self.origin == other.origin and super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((super().__hash__(), self.origin))


def running_origin() -> Origin:
    """The origin of an operation that the user's code is applying now."""
    frame, called = sys._getframe(), ""
    while not is_users(frame) and frame.f_back:
        frame, called = frame.f_back, frame.f_globals["__name__"]
    package = ".".join(called.split(".")[:3])
    return Origin(Line.of(frame), fills=package if package in _FILLING else None)


class _Work:
    """The equation that a transform has reached."""

    def __init__(self, equation: Equation, role: Role) -> None:
        self.equation, self.role = equation, role
        self.has_value = False  # whether the equation's own operation has been recorded again


class Walks:
    """The walks that are under way, by the frame of the function that makes each."""

    def __init__(self) -> None:
        self._reached: dict[FrameType, _Work] = {}

    def following(self, equations: Iterable[Equation], role: Role) -> Iterator[Equation]:
        walker = sys._getframe(1)  # a generator starts in the loop that reads it
        try:
            for equation in equations:
                self._reached[walker] = _Work(equation, role)
                yield equation
        finally:
            self._reached.pop(walker, None)

    def located(self, new: Equation, start: FrameType) -> Equation:
        """The equation that is being recorded, with its origin if that lies inside its trace.

        What lies outside would be wrong once the program is cached and used from another line.
        """
        works: list[_Work] = []
        frame: FrameType | None = sys._getframe(1)
        while frame and frame is not start and not is_users(frame):
            work = self._reached.get(frame)
            if work and (works or isinstance(work.equation, Located)):
                works.append(work)
            frame = frame.f_back
        if works:
            return Located.at(_inherited(new, works[0], works[1:]), new)
        return Located.at(running_origin(), new) if frame and frame is not start else new


def _inherited(new: Equation, work: _Work, around: Sequence[_Work]) -> Origin:
    source = work.equation
    assert isinstance(source, Located)
    origin, name = source.origin, source.origin.operation or source.primitive.name
    if work.role == "transpose":
        return Origin(origin.line, name, "transpose")
    if work.role == "derivative" and origin.role == "value":
        # A rule computes the value first. Control flow's own equations have their own roles.
        is_value = new.primitive is source.primitive and not work.has_value
        work.has_value |= is_value
        if not is_value and not any(new.subprograms()):
            return Origin(origin.line, name, "derivative")
    if any(outer.role == "transpose" and _is_backward_rule(outer.equation) for outer in around):
        return Origin(origin.line, origin.operation, "transpose")
    return origin


def _is_backward_rule(equation: Equation) -> bool:
    return any(equation.subprograms()) and not getattr(equation.primitive, "split", None)
