"""Exceptions that point at the line of the user's program that caused them."""

from typing import TypeVar

from funcarr.core.lines import user_line

E = TypeVar("E", bound=Exception)


class TracerValueError(TypeError):
    """Python asked for the value of a traced array that has none, or may not give it away."""


class LeakedTracerError(RuntimeError):
    """A traced array was used after its transform had returned."""


class NoNativeCodeError(RuntimeError):
    """funcarr cannot generate code for this processor, interpreter or system."""

    def __str__(self) -> str:
        return (
            f"funcarr cannot generate native code here: {self.args[0]}. "
            'Use `jit(f, backend="numpy")`, or leave `jit` out.'
        )


def error(kind: type[E], message: str) -> E:
    """An exception of this kind, whose message ends with the user's line."""
    return kind(f"{message}\n  at {user_line()}")
