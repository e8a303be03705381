"""`pulled_back` for a backward rule that is told which of its cotangents are zero."""

from collections.abc import Sequence
from typing import Any

from funcarr.core.array import Array
from funcarr.core.types import ArrayType
from funcarr.primitives import kinds
from funcarr.primitives.masks import Cotangent, Cotangents, Operand
from funcarr.primitives.rules import Tangents, batch_all, batch_size
from funcarr.transforms.batch import all_batched
from funcarr.transforms.control.ruled_calls import Deferred, pulled_back
from funcarr.transforms.flags import Flags, present
from funcarr.transforms.guard import guarded

Types = tuple[ArrayType, ...]


def _plain(nonzero: Flags, backward: Deferred, name: str, **_: object) -> dict[str, Any]:
    """The parameters of `pulled_back`."""
    return {"backward": backward(nonzero), "count": len(nonzero), "name": name}


def _in_full(types: Types, **params: Any) -> dict[str, Any]:
    """Forward mode needs the whole linear map."""
    return _plain((True,) * len(types), **params)


def _jvp(operands: Sequence[Array], tangents: Tangents, **params: Any) -> tuple[Any, Any]:
    assert pulled_back.joint_jvp
    return pulled_back.joint_jvp(operands, tangents, **_in_full(**params))


def _transpose(cts: Sequence[Cotangent | None], *operands: Operand, **params: Any) -> Cotangents:
    assert pulled_back.transpose
    return list(pulled_back.transpose(cts, *operands, **_plain(present(cts), **params)))


def _batch(
    operands: Sequence[Array], batched: list[bool], backward: Deferred, types: Types,
    tangents: int, name: str,
) -> tuple[list[Array], Flags]:  # fmt: skip
    size, flags = batch_size(operands, batched), (True,) * len(types)
    results = pulled_back_late(
        *batch_all(operands, batched)[:tangents],
        *operands[tangents:],
        backward=backward.changed(all_batched, size, (*flags, *batched[tangents:])),
        types=tuple(t.with_shape((size, *t.shape)) for t in types),
        tangents=tangents,
        name=name,
    )
    return results, flags


pulled_back_late: kinds.Control = kinds.Control(
    "pulled_back_late",
    type_rule=lambda *_, types, **__: types,
    evaluate=lambda *operands, **params: pulled_back.evaluate(*operands, **_in_full(**params)),
    expand=lambda *operands, **params: pulled_back(*operands, **_in_full(**params)),
    joint_jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    guard=lambda active, *operands, backward, **params: pulled_back_late(
        *operands, active, backward=backward.changed(guarded), **params
    ),
    samples=lambda _: [],
)
"""Its operands are so many `tangents` and then residuals, and its results have these `types`.

Which cotangents are zero is known only when it is transposed, so `backward` is traced then.
"""
