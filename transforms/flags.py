"""Lists with a flag for each entry: which operands move, are batched, or are unknown."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress, repeat
from typing import Any, TypeVar

from funcarr.core.primitive import Flags as Flags

T = TypeVar("T")


def present(values: Iterable[object]) -> Flags:
    return tuple(value is not None for value in values)


def negated(flags: Iterable[bool]) -> Flags:
    return tuple(not flag for flag in flags)


def either(flags: Iterable[bool], others: Iterable[bool]) -> Flags:
    """`flags`, also set where `others` is, which may be shorter."""
    return tuple(a or b for a, b in zip(flags, chain(others, repeat(False))))


def chosen(values: Iterable[T], flags: Iterable[bool]) -> list[T]:
    return list(compress(values, flags))


def spread(
    values: Iterable[T], flags: Iterable[bool], others: Iterable[object] = repeat(None)
) -> list[Any]:
    """The values at the flagged places, and `others` at the rest. It undoes `chosen`."""
    sources = iter(others), iter(values)
    return [next(sources[flag]) for flag in flags]


def cut(values: Sequence[T], *counts: int) -> list[Sequence[T]]:
    """Runs of these lengths, and then the rest."""
    parts, start = [], 0
    for count in counts:
        parts.append(values[start : start + count])
        start += count
    return [*parts, values[start:]]


def fixpoint(
    transform: Callable[[Flags, Flags], tuple[T, Flags]], flags: Flags, carries: int
) -> tuple[Flags, T, Flags]:
    """Transform a loop's body until its carries leave with the flags that they entered with.

    `transform(flags, forced_output_flags)` gives a result and its outputs' flags.
    """
    while True:
        result, output_flags = transform(flags, flags[:carries])
        if output_flags[:carries] == flags[:carries]:
            return flags, result, output_flags
        flags = output_flags[:carries] + flags[carries:]
