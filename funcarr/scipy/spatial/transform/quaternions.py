"""Unit quaternions `(x, y, z, w)` along the last axis, and other ways to write a rotation."""

import functools
import math
from collections.abc import Sequence

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.eager.plans import planned

# Below this squared length, series stand in for formulas that are 0 / 0 at no rotation. They are
# exact to rounding, and have the true derivatives.
_SMALL = 1e-4
_LOCKED = 1e-7  # within this angle of gimbal lock, the third of Euler's angles is 0


def _joined(vector: Array, scalar: Array) -> Array:
    return fnp.concatenate([vector, scalar], -1)


def _squared(x: Array) -> Array:
    return (x * x).sum(-1, keepdims=True)


def _matrix(rows: Sequence[Sequence[Array]]) -> Array:
    return fnp.stack([fnp.stack(row, -1) for row in rows], -2)


@planned(1)
def normalised(q: Array) -> Array:
    return q / fnp.linalg.norm(q, axis=-1, keepdims=True)


@planned(1)
def inverse(q: Array) -> Array:
    return _joined(-q[..., :3], q[..., 3:])


@planned(1)
def canonical(q: Array) -> Array:
    """Of `q` and `-q`, the one in which the first of w, x, y and z that is not 0 is positive."""
    x, y, z, w = fnp.unstack(q, axis=-1)
    leading = functools.reduce(lambda later, part: fnp.where(part != 0, part, later), (z, y, x, w))
    return fnp.where(leading[..., None] < 0, -q, q)


@planned(2)
def product(first: Array, second: Array) -> Array:
    (u, a), (v, b) = ((q[..., :3], q[..., 3:]) for q in (first, second))
    return _joined(a * v + b * u + fnp.cross(u, v), a * b - (u * v).sum(-1, keepdims=True))


@planned(1)
def angle(q: Array) -> Array:
    return 2 * fnp.arctan2(fnp.linalg.norm(q[..., :3], axis=-1), abs(q[..., 3]))


@planned(1)
def from_rotvec(v: Array) -> Array:
    s = _squared(v)
    turn = fnp.sqrt(s)
    scale = fnp.where(s < _SMALL, 1 / 2 - s * (1 / 48 - s / 3840), fnp.sin(turn / 2) / turn)
    w = fnp.where(s < _SMALL, 1 - s * (1 / 8 - s * (1 / 384 - s / 46080)), fnp.cos(turn / 2))
    return _joined(scale * v, w)


@planned(1)
def to_rotvec(q: Array) -> Array:
    q = canonical(q)
    v, w = q[..., :3], q[..., 3:]
    s = _squared(v)
    t = s / (w * w)
    series = (1 - t * (1 / 3 - t * (1 / 5 - t / 7))) / w
    return 2 * v * fnp.where(t < _SMALL, series, fnp.arctan2(fnp.sqrt(s), w) / fnp.sqrt(s))


@planned(1)
def from_mrp(v: Array) -> Array:
    return _joined(2 * v, 1 - _squared(v)) / (1 + _squared(v))


@planned(1)
def to_mrp(q: Array) -> Array:
    q = fnp.where(q[..., 3:] < 0, -q, q)
    return q[..., :3] / (1 + q[..., 3:])


@planned(1)
def to_matrix(q: Array) -> Array:
    x, y, z, w = fnp.unstack(q, axis=-1)
    return _matrix([
        [w * w + x * x - y * y - z * z, 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), w * w - x * x + y * y - z * z, 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), w * w - x * x - y * y + z * z],
    ])  # fmt: skip


@planned(1)
def from_matrix(m: Array) -> Array:
    """Each row of `4 * outer(q, q)` is a multiple of `q`. The longest has the least rounding."""
    (a, b, c), (d, e, f), (g, h, i) = (fnp.unstack(r, axis=-1) for r in fnp.unstack(m, axis=-2))
    outer = _matrix([
        [1 + a - e - i, b + d, c + g, h - f],
        [b + d, 1 - a + e - i, f + h, c - g],
        [c + g, f + h, 1 - a - e + i, d - b],
        [h - f, c - g, d - b, 1 + a + e + i],
    ])  # fmt: skip
    longest = fnp.stack([a, e, i, a + e + i], -1).argmax(-1)[..., None, None]
    return normalised(fnp.take_along_axis(outer, longest, -2)[..., 0, :])


@planned(1)
def from_euler(angles: Array, axes: tuple[int, ...], is_intrinsic: bool) -> Array:
    def about(axis: int, turn: Array) -> Array:
        parts = [fnp.sin(turn / 2) if k == axis else fnp.zeros_like(turn) for k in range(3)]
        return fnp.stack([*parts, fnp.cos(turn / 2)], -1)

    turns = list(map(about, axes, fnp.unstack(angles, axis=-1)))
    return functools.reduce(product, turns if is_intrinsic else turns[::-1])


@planned(1)
def to_euler(q: Array, axes: tuple[int, ...], is_intrinsic: bool) -> Array:
    """By the method of Bernardes and Viollet (2022), which is stated for fixed axes."""
    i, j, last = axes[::-1] if is_intrinsic else axes
    handedness = 1 if (j - i) % 3 == 1 else -1
    a, b, c, d = q[..., 3], q[..., i], q[..., j], handedness * q[..., 3 - i - j]
    if last != i:  # a quarter turn about the middle axis brings the last one onto the first
        a, b, c, d = a - c, b + d, c + a, d - b
    middle = 2 * fnp.arctan2(fnp.hypot(c, d), fnp.hypot(a, b))
    mean, gap = fnp.arctan2(b, a), fnp.arctan2(d, c)
    # In gimbal lock only one of these two means anything, so the other is free to make an angle 0.
    side = 1 if is_intrinsic else -1
    gap = fnp.where(middle <= _LOCKED, side * mean, gap)
    mean = fnp.where(middle >= p.like(math.pi, middle) - _LOCKED, side * gap, mean)
    first, third = mean - gap, mean + gap
    if last != i:
        middle, third = middle - math.pi / 2, handedness * third
    angles = fnp.stack([third, middle, first] if is_intrinsic else [first, middle, third], -1)
    return fnp.where(abs(angles) > math.pi, angles - 2 * math.pi * fnp.sign(angles), angles)
