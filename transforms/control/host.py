"""Calling Python from a program. The first operand says whether to: an idle branch must not."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn, Unpack

import numpy as np

from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.modes import outside_traces
from funcarr.core.primitive import Flags, Primitive, sample
from funcarr.core.types import BOOL, ArrayType, NDArray
from funcarr.primitives import kinds
from funcarr.primitives.kinds import ControlFields
from funcarr.primitives.rules import Tangents
from funcarr.transforms.control.scan import one_by_one


class HostFunction(NamedTuple):
    """A function from NumPy arrays to a list of them, of these types."""

    function: Callable[..., Sequence[NDArray]]
    types: tuple[ArrayType, ...]

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", "a function")


def _evaluate(active: NDArray, *operands: NDArray, host: HostFunction) -> Sequence[NDArray]:
    if not active:
        return [np.zeros(*type) for type in host.types]
    with outside_traces():  # it gets copies, which it may keep or change
        return host.function(*map(np.array, operands))


def _declare(name: str, **fields: Unpack[ControlFields]) -> Primitive[list[Array]]:
    def batch(
        operands: Sequence[Array], batched: list[bool], host: HostFunction
    ) -> tuple[list[Array], Flags]:
        results = one_by_one(functools.partial(primitive, host=host), operands, batched)
        return results, (True,) * len(results)

    def guard(outer: Array, active: Array, *operands: Array, host: HostFunction) -> list[Array]:
        return primitive(outer & active, *operands, host=host)

    fields |= {"evaluate": _evaluate, "batch": batch, "guard": guard}
    primitive: Primitive[list[Array]] = kinds.Control(
        name, type_rule=lambda *_, host: host.types, costly=True, **fields
    )
    return primitive


def _no_derivative(*_: object, host: HostFunction) -> NoReturn:
    raise error(
        NotImplementedError,
        f"the callback `{host}` has no derivative. Give it one with `custom_jvp` or `custom_vjp`, "
        "or pass its arguments through `lax.stop_gradient`.",
    )


pure_callback = _declare(
    "pure_callback",
    joint_jvp=_no_derivative,
    may_raise=True,
    samples=lambda rng: [
        sample(
            True,
            np.arange(3),
            host=HostFunction(lambda x: [x * 2], (ArrayType((3,), np.dtype(int)),)),
        )
    ],
)

DONE = (ArrayType((), BOOL),)


def _effect_jvp(
    operands: Sequence[Array], _: Tangents, host: HostFunction
) -> tuple[list[Array], Tangents]:
    return effect(*operands, host=host), [None] * len(host.types)


effect = _declare(
    "effect",
    joint_jvp=_effect_jvp,
    has_effect=True,
    samples=lambda rng: [
        sample(True, rng.normal(size=3), host=HostFunction(lambda x: [np.array(True)], DONE))
    ],
)
"""A call that happens exactly once, in its place among the others, even if nothing uses it."""
