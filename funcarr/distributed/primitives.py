"""The collectives as primitives: linear maps from all ranks' operands to all ranks' results.

Each takes an array for each of its `names`, on which the ranks must agree. If it has run already,
as plain `grad` may have made it, its results follow them as operands, and only their derivatives
are still to be sent.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

from funcarr import primitives as p
from funcarr.core.array import Array, scalar
from funcarr.core.primitive import Primitive, sample
from funcarr.core.types import BOOL, ArrayType, NDArray
from funcarr.distributed import messages
from funcarr.distributed.world import rank, require_agreement, size
from funcarr.primitives import kinds
from funcarr.primitives.masks import Cotangent
from funcarr.primitives.rules import Rule, Tangents, is_linear
from funcarr.transforms.cotangents import materialized
from funcarr.transforms.flags import chosen, present, spread

__all__ = ["all_gather", "broadcast", "psum"]

Names: TypeAlias = tuple[str, ...]


def _collective(
    send: Rule, pull_back: Rule, stacks: bool = False, **sample_params: int
) -> Primitive[list[Array]]:
    """`pull_back(total, **params)` is this rank's part of a cotangent summed over the ranks."""

    def result_type(x: ArrayType) -> ArrayType:
        return x.with_shape((size(), *x.shape)) if stacks else x

    def evaluate(*operands: NDArray, names: Names, **params: int) -> Any:
        if len(operands) > len(names):
            return operands[len(names) :]
        require_agreement(f"{send.__name__} of {', '.join(names)}")
        return send(operands, **params)

    def jvp(
        operands: Sequence[Array], tangents: Tangents, names: Names, **params: int
    ) -> tuple[list[Array], Tangents]:
        results = primitive(*operands, names=names, **params)
        has_tangent = present(tangents[: len(names)])
        given = [t for t in tangents[: len(names)] if t is not None]
        sent = primitive(*given, names=tuple(chosen(names, has_tangent)), **params)
        return results, spread(sent, has_tangent)

    def transpose(
        cts: Sequence[Cotangent | None], *operands: Any, names: Names, **params: int
    ) -> Sequence[Cotangent | None]:
        linear = list(map(is_linear, operands))
        given = map(materialized, chosen(cts, linear), map(result_type, chosen(operands, linear)))
        totals = psum(*given, names=tuple(chosen(names, linear)))
        return spread([pull_back(total, **params) for total in totals], linear)

    def batch(
        operands: Sequence[Array], batched: list[bool], **params: int
    ) -> tuple[list[Array], tuple[bool, ...]]:
        results = zip(primitive(*operands, **params), batched)
        return [p.move_axis(y, 1, 0) if stacks and has else y for y, has in results], tuple(batched)

    primitive: Primitive[list[Array]] = kinds.Control(
        send.__name__,
        type_rule=lambda *types, names, **_: tuple(map(result_type, types[: len(names)])),
        evaluate=evaluate,
        joint_jvp=jvp,
        transpose=transpose,
        batch=batch,
        samples=lambda rng: [
            sample(rng.normal(size=(2, 3)), rng.normal(), names=("a", "b"), **sample_params)
        ],
        multiple_results=True,
        has_effect=True,
        costly=True,
    )
    return primitive


def _own_row(total: Array) -> Cotangent:
    row = p.take_range(total, 0, range(rank(), rank() + 1))
    return Cotangent(p.reshape_to(row, total.shape[1:]))


def _on_root(total: Array, root: int) -> Cotangent:
    return Cotangent(total).where(scalar(rank() == root, BOOL))


psum = _collective(messages.psum, Cotangent)
all_gather = _collective(messages.all_gather, _own_row, stacks=True)
broadcast = _collective(messages.broadcast, _on_root, root=0)
