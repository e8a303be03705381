"""Rotations as objects, and interpolation between them."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr import pytree, random
from funcarr.core.array import Array, ArrayLike
from funcarr.core.types import DTypeLike, Shape
from funcarr.eager.precision import following_precision
from funcarr.lax.promotion import promote_inexact
from funcarr.numpy.analysis.common import require, vector
from funcarr.scipy.spatial.transform import quaternions


@following_precision
def _ending_in(shape: Shape, name: str, value: ArrayLike) -> Array:
    (x,) = promote_inexact(value)
    require(x.dtype.kind != "c", f"`{name}` must be real", TypeError)
    require(x.shape[-len(shape) :] == shape, f"the shape of `{name}` must end in {shape}: {x.type}")
    return x


def _euler_axes(seq: str) -> tuple[tuple[int, ...], bool]:
    """The axes, and whether they turn with the body."""
    message = f"`seq` is up to three letters, all from 'xyz' or all from 'XYZ', not {seq!r}"
    require(bool(re.fullmatch("[xyz]{1,3}|[XYZ]{1,3}", seq)), message)
    require(all(a != b for a, b in itertools.pairwise(seq)), f"{seq!r} repeats an axis at once")
    return tuple(map("xyz".index, seq.lower())), seq.isupper()


@pytree.register_fields
@dataclasses.dataclass(frozen=True, eq=False)
class Rotation:
    """A rotation, or an array of them. It is a pytree, and `a * b` is `b` followed by `a`.

    Attributes:
        quat: The unit quaternions `(x, y, z, w)`, along the last axis.

    >>> Rotation.from_euler("z", 90, degrees=True).apply([1.0, 0.0, 0.0]).round(6)
    Array([0., 1., 0.], dtype=float64)
    """

    quat: Array

    @classmethod
    def from_quat(cls, quat: ArrayLike, *, scalar_first: bool = False) -> "Rotation":
        """From quaternions of any length but 0."""
        q = _ending_in((4,), "quat", quat)
        return cls(quaternions.normalised(fnp.roll(q, -1, -1) if scalar_first else q))

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> "Rotation":
        """From matrices, which are taken to be rotations."""
        return cls(quaternions.from_matrix(_ending_in((3, 3), "matrix", matrix)))

    @classmethod
    def from_rotvec(cls, rotvec: ArrayLike, degrees: bool = False) -> "Rotation":
        """From vectors along the axis that are as long as the angle."""
        v = _ending_in((3,), "rotvec", rotvec)
        return cls(quaternions.from_rotvec(fnp.where(degrees, fnp.deg2rad(v), v)))

    @classmethod
    def from_mrp(cls, mrp: ArrayLike) -> "Rotation":
        """From modified Rodrigues parameters: the axis times the tangent of a quarter angle."""
        return cls(quaternions.from_mrp(_ending_in((3,), "mrp", mrp)))

    @classmethod
    def from_euler(cls, seq: str, angles: ArrayLike, degrees: bool = False) -> "Rotation":
        """From turns about fixed axes, such as "xyz", or about the body's own, such as "ZXZ"."""
        turns, axes = following_precision(promote_inexact)(angles)[0], _euler_axes(seq)
        turns = turns[..., None] if len(seq) == 1 and turns.shape[-1:] != (1,) else turns
        turns = _ending_in((len(seq),), "angles", fnp.where(degrees, fnp.deg2rad(turns), turns))
        return cls(quaternions.from_euler(turns, *axes))

    @classmethod
    def identity(cls, num: int | None = None, dtype: DTypeLike = float) -> "Rotation":
        """No rotation, once or `num` times."""
        q = fnp.array([0, 0, 0, 1], dtype)
        return cls(q if num is None else fnp.broadcast_to(q, (num, 4)))

    @classmethod
    def random(cls, random_key: ArrayLike, num: int | None = None) -> "Rotation":
        """One or `num` draws from the uniform distribution."""
        return cls.from_quat(random.normal(random_key, (4,) if num is None else (num, 4)))

    @classmethod
    def concatenate(cls, rotations: Sequence["Rotation"]) -> "Rotation":
        """All the rotations, in one array."""
        return cls(fnp.vstack([rotation.quat for rotation in rotations]))

    def as_quat(self, canonical: bool = False, scalar_first: bool = False) -> Array:
        """The quaternions. Of the two for a rotation, the `canonical` one has a positive w."""
        q = quaternions.canonical(self.quat) if canonical else self.quat
        return fnp.roll(q, 1, -1) if scalar_first else q

    def as_matrix(self) -> Array:
        """The matrices that turn column vectors."""
        return quaternions.to_matrix(self.quat)

    def as_rotvec(self, degrees: bool = False) -> Array:
        """The vectors of `from_rotvec`, for at most half a turn."""
        v = quaternions.to_rotvec(self.quat)
        return fnp.where(degrees, fnp.rad2deg(v), v)

    def as_mrp(self) -> Array:
        """The parameters of `from_mrp`, for at most half a turn."""
        return quaternions.to_mrp(self.quat)

    def as_euler(self, seq: str, degrees: bool = False) -> Array:
        """The three angles of `from_euler`. In gimbal lock the third is 0."""
        require(len(seq) == 3, f"`seq` must name three axes, not {seq!r}")
        angles = quaternions.to_euler(self.quat, *_euler_axes(seq))
        return fnp.where(degrees, fnp.rad2deg(angles), angles)

    @property
    def single(self) -> bool:
        """Whether this is one rotation, and no array of them."""
        return self.quat.ndim == 1

    def __len__(self) -> int:
        require(not self.single, "a single rotation has no length", TypeError)
        return len(self.quat)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, indexer: ArrayLike | slice) -> "Rotation":
        require(not self.single, "a single rotation cannot be indexed", TypeError)
        index = indexer if isinstance(indexer, tuple) else (indexer,)
        return Rotation(self.quat[(*index, slice(None))])

    def __iter__(self) -> Iterator["Rotation"]:
        return (self[k] for k in range(len(self)))

    def __mul__(self, other: "Rotation") -> "Rotation":
        if not isinstance(other, Rotation):
            return NotImplemented
        return Rotation.from_quat(quaternions.product(self.quat, other.quat))

    def inv(self) -> "Rotation":
        """The rotations that undo these."""
        return Rotation(quaternions.inverse(self.quat))

    def apply(self, vectors: ArrayLike, inverse: bool = False) -> Array:
        """The vectors along the last axis, turned. They are broadcast with the rotations."""
        matrix, v = self.as_matrix(), _ending_in((3,), "vectors", vectors)
        return (fnp.where(inverse, p.swap_last(matrix), matrix) * v[..., None, :]).sum(-1)

    def magnitude(self) -> Array:
        """The angles, from 0 to π."""
        return quaternions.angle(self.quat)

    def mean(self, weights: ArrayLike | None = None) -> "Rotation":
        """The rotation whose matrix is nearest to all of these, by weighted least squares."""
        q = self.quat.reshape(-1, 4)
        shares = fnp.ones(len(q), q.dtype) if weights is None else fnp.asarray(weights, q.dtype)
        require(shares.shape == (len(q),), f"{len(q)} rotations have the weights {shares.type}")
        return Rotation(fnp.linalg.eigh((shares * q.T) @ q).eigenvectors[:, -1])


@pytree.register_fields
@dataclasses.dataclass(init=False, eq=False)
class Slerp:
    """Turning at a constant rate from each rotation to the next. It is a pytree.

    `times` must rise. Before the first and after the last, the nearest turn goes on.
    """

    times: Array
    timedelta: Array
    rotations: Rotation
    rotvecs: Array

    def __init__(self, times: ArrayLike, rotations: Rotation) -> None:
        require(isinstance(rotations, Rotation), "`rotations` must be a `Rotation`", TypeError)
        q = rotations.quat
        self.times = vector("times", fnp.asarray(times, q.dtype))
        fits = q.shape == (len(self.times), 4) and len(q) > 1
        require(fits, f"two or more times each need a rotation: {self.times.type}, {q.type}")
        gaps = fnp.diff(self.times)
        self.timedelta = p.checked(gaps, gaps > 0, ValueError, "`times` must rise strictly")
        self.rotations = rotations[:-1]
        self.rotvecs = (self.rotations.inv() * rotations[1:]).as_rotvec()

    @classmethod
    def init(cls, times: ArrayLike, rotations: Rotation) -> "Slerp":
        """JAX's way to write `Slerp(times, rotations)`."""
        return cls(times, rotations)

    def __call__(self, times: ArrayLike) -> Rotation:
        """The rotations at these times."""
        t = fnp.asarray(times, self.times.dtype)
        k = fnp.searchsorted(self.times[1:-1], t)
        share = (t - self.times[k]) / self.timedelta[k]
        return self.rotations[k] * Rotation.from_rotvec(self.rotvecs[k] * share[..., None])
