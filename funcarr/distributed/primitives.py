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
    send: Rule, pull_back: Rule, stacks: bool = False, **sample_params: Any
) -> Primitive[list[Array]]:
    """`pull_back(total, **params)` is this rank's part of a cotangent summed over the ranks."""

    def result_type(x: ArrayType) -> ArrayType:
        return x.with_shape((size(), *x.shape)) if stacks else x

    def evaluate(*operands: NDArray, names: Names, **params: Any) -> Any:
        if len(operands) > len(names):
            return operands[len(names) :]
        require_agreement(f"{send.__name__} of {', '.join(names)}")
        return send(operands, **params)

    def jvp(operands: Sequence[Array], tangents: Tangents, names: Names, **params: Any) -> Any:
        results = primitive(*operands, names=names, **params)
        moving = present(tangents[: len(names)])
        sent = primitive(*chosen(tangents, moving), names=tuple(chosen(names, moving)), **params)
        return results, spread(sent, moving)

    def transpose(cts: Sequence[Any], *operands: Any, names: Names, **params: Any) -> Any:
        linear = list(map(is_linear, operands))
        given = map(materialized, chosen(cts, linear), map(result_type, chosen(operands, linear)))
        totals = psum(*given, names=tuple(chosen(names, linear)))
        return spread([pull_back(total, **params) for total in totals], linear)

    def batch(operands: Sequence[Array], batched: list[bool], **params: Any) -> Any:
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
