"""Schedules: functions from the number of earlier steps to a value, such as a learning rate."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import funcarr.numpy as np
from funcarr.core.array import Array
from funcarr.core.errors import error

__all__ = [
    "ScalarOrSchedule", "Schedule", "constant_schedule", "cosine_decay_schedule",
    "exponential_decay", "join_schedules", "linear_schedule", "piecewise_constant_schedule",
    "polynomial_schedule", "warmup_constant_schedule", "warmup_cosine_decay_schedule",
    "warmup_exponential_decay_schedule",
]  # fmt: skip

Schedule: TypeAlias = Callable[[int | Array], float | Array]
ScalarOrSchedule: TypeAlias = float | Array | Schedule


def constant_schedule(value: float) -> Schedule:
    """The same value at every step."""
    return lambda count: value


def polynomial_schedule(
    init_value: float, end_value: float, power: float, transition_steps: int,
    transition_begin: int = 0,
) -> Schedule:  # fmt: skip
    """From one value to another, as a power of the share of the transition that is left."""
    if transition_steps <= 0:
        return constant_schedule(init_value)

    def schedule(count: int | Array) -> Array:
        done = np.clip(count - max(transition_begin, 0), 0, transition_steps) / transition_steps
        return end_value + (init_value - end_value) * (1 - done) ** power

    return schedule


def linear_schedule(
    init_value: float, end_value: float, transition_steps: int, transition_begin: int = 0
) -> Schedule:
    """A straight line from one value to another.

    >>> linear_schedule(1.0, 0.0, 4)(1)
    Array(0.75, dtype=float64)
    """
    return polynomial_schedule(init_value, end_value, 1, transition_steps, transition_begin)


def cosine_decay_schedule(
    init_value: float, decay_steps: int, alpha: float = 0.0, exponent: float = 1.0
) -> Schedule:
    """Half a wave of a cosine, from `init_value` down to `alpha` times it."""
    if decay_steps <= 0:
        raise error(ValueError, f"a cosine decay needs some steps, but has {decay_steps}")

    def schedule(count: int | Array) -> Array:
        wave = (1 + np.cos(math.pi * np.minimum(count, decay_steps) / decay_steps)) / 2
        return init_value * (alpha + (1 - alpha) * wave**exponent)

    return schedule


def exponential_decay(
    init_value: float, transition_steps: int, decay_rate: float, transition_begin: int = 0,
    staircase: bool = False, end_value: float | None = None,
) -> Schedule:  # fmt: skip
    """A factor of `decay_rate` every `transition_steps`, until `end_value` is reached."""
    if transition_steps <= 0 or decay_rate == 0:
        return constant_schedule(init_value)

    def schedule(count: int | Array) -> Array:
        periods = np.maximum(count - max(transition_begin, 0), 0) / transition_steps
        value = init_value * np.power(decay_rate, np.floor(periods) if staircase else periods)
        limit = np.maximum if decay_rate < 1 else np.minimum
        return value if end_value is None else limit(value, end_value)

    return schedule


def piecewise_constant_schedule(
    init_value: float, boundaries_and_scales: Mapping[int, float] | None = None
) -> Schedule:
    """`init_value`, times the scale of each boundary that the count has reached."""
    scales = sorted((boundaries_and_scales or {}).items())
    if any(scale < 0 for _, scale in scales):
        raise error(ValueError, f"scales must not be negative: {boundaries_and_scales}")
    return lambda count: math.prod(
        (np.where(count >= step, scale, 1.0) for step, scale in scales), start=init_value
    )


def join_schedules(schedules: Sequence[Schedule], boundaries: Sequence[int]) -> Schedule:
    """One schedule after another. Each counts from its own boundary."""

    def schedule(count: int | Array) -> float | Array:
        value = schedules[0](count)
        for start, later in zip(boundaries, schedules[1:]):
            value = np.where(count < start, value, later(count - start))
        return value

    return schedule


def warmup_constant_schedule(init_value: float, peak_value: float, warmup_steps: int) -> Schedule:
    """A straight line up to `peak_value`, which is then kept."""
    return linear_schedule(init_value, peak_value, warmup_steps)


def warmup_cosine_decay_schedule(
    init_value: float, peak_value: float, warmup_steps: int, decay_steps: int,
    end_value: float = 0.0, exponent: float = 1.0,
) -> Schedule:  # fmt: skip
    """A straight line up, then a cosine down. `decay_steps` counts both."""
    alpha = end_value / peak_value if peak_value else 0.0
    fall = cosine_decay_schedule(peak_value, decay_steps - warmup_steps, alpha, exponent)
    rise = linear_schedule(init_value, peak_value, warmup_steps)
    return join_schedules([rise, fall], [warmup_steps])


def warmup_exponential_decay_schedule(
    init_value: float, peak_value: float, warmup_steps: int, transition_steps: int,
    decay_rate: float, transition_begin: int = 0, staircase: bool = False,
    end_value: float | None = None,
) -> Schedule:  # fmt: skip
    """A straight line up, then `exponential_decay`."""
    fall = exponential_decay(
        peak_value, transition_steps, decay_rate, transition_begin, staircase, end_value
    )
    rise = linear_schedule(init_value, peak_value, warmup_steps)
    return join_schedules([rise, fall], [warmup_steps])
