"""Exceptions that point at the line of the user's program that caused them."""

from typing import TypeVar

from funcarr.core.lines import user_line

E = TypeVar("E", bound=Exception)


class TracerValueError(TypeError):
    """Python asked for the value of a traced array that has none, or may not give it away."""


class LeakedTracerError(RuntimeError):
    """A traced array was used after its transform had returned."""


def error(kind: type[E], message: str) -> E:
    """An exception of this kind, whose message ends with the user's line."""
    return kind(f"{message}\n  at {user_line()}")
