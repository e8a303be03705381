"""Which line, operation and pass an equation comes from.

The transforms know nothing of this. When one records an equation, the stack shows what it is
working on: the innermost frame with a local named `equation`. The new equation inherits from that.
"""

import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any, Literal, NamedTuple

from funcarr.core.array import Array
from funcarr.core.lines import Line, is_users
from funcarr.core.program import Equation
from funcarr.transforms import jvp
from funcarr.transforms.transpose import Transposer

__all__ = ["Located", "Origin", "located", "running_origin"]

_FILLING = ("funcarr.scipy.special", "funcarr.scipy.stats")
_DIFFERENTIATES, _TRANSPOSES = jvp._step.__code__, Transposer.pull_back.__code__


class Origin(NamedTuple):
    """A line of the user's, and for part of a derivative, the operation that it belongs to."""

    line: Line
    operation: str | None = None
    role: Literal["value", "derivative", "transpose"] = "value"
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


def located(new: Equation, operands: Sequence[Array], start: FrameType) -> Equation:
    """The equation that is being recorded, with its origin if that lies inside its trace.

    What lies outside would be wrong once the program is cached and used from another line.
    """
    frames = _frames_below(start)
    for frame in frames:
        if is_users(frame):
            return Located.at(running_origin(), new)
        if isinstance(source := frame.f_locals.get("equation"), Located):
            working = [frame, *_frames_on(source, frames)]
            return Located.at(_inherited(source, new, operands, working), new)
    return new


def _frames_below(start: FrameType) -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(2)
    while frame and frame is not start:
        yield frame
        frame = frame.f_back


def _frames_on(source: Equation, frames: Iterator[FrameType]) -> Iterator[FrameType]:
    """The further frames that work on this equation, or that run a user's backward rule."""
    for frame in frames:
        if is_users(frame):
            return
        equation = frame.f_locals.get("equation")
        if equation is source or (frame.f_code is _TRANSPOSES and _is_backward_rule(equation)):
            yield frame


def _is_backward_rule(equation: Any) -> bool:
    return bool(equation and any(equation.subprograms()) and not equation.primitive.split)


def _inherited(
    source: Located, new: Equation, operands: Sequence[Array], frames: Sequence[FrameType]
) -> Origin:
    origin = source.origin
    name = origin.operation or source.primitive.name
    for frame in frames:
        if frame.f_code is _TRANSPOSES:
            is_rule = frame.f_locals["equation"] is not source
            return Origin(origin.line, origin.operation if is_rule else name, "transpose")
        if frame.f_code is _DIFFERENTIATES and origin.role == "value":
            has_same_operands = list(map(id, operands)) == list(map(id, frame.f_locals["values"]))
            is_value = new.primitive is source.primitive and has_same_operands
            # Control flow computes values too, and the equations inside it have their own roles.
            if not is_value and not any(new.subprograms()):
                return Origin(origin.line, name, "derivative")
    return origin
