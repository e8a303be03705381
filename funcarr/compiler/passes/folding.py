"""Following what is known in a hidden block through its nests, to see what depends on what."""

import math
import operator
from collections.abc import Sequence
from typing import Final, Literal, TypeAlias

from funcarr.compiler.ir.buffers import Access, Buffer, Place, Store
from funcarr.compiler.ir.loops import Nest
from funcarr.core.types import Shape
from funcarr.scalar.expr import Expr, walk

UNMADE: Final = "unmade"
"""A value that depends on the result of a product which was left out."""

Fact: TypeAlias = float | Literal["unmade"] | None
"""None is a value that is right, but not known. A condition is 0.0 or 1.0."""

Known: TypeAlias = dict[Expr | Buffer, Fact]


def is_unmade_seen(
    nests: Sequence[Nest], known: Known, grid: dict[Buffer, Access], shape: Shape
) -> bool:
    """Whether an unmade value might get beyond its own element of the block's private buffers."""
    for nest in nests:
        is_aligned = nest.shape == shape and not nest.is_product
        facts: dict[Expr, Fact] = {}

        def is_in_grid(access: Access, is_aligned: bool = is_aligned) -> bool:
            return is_aligned and grid.get(access.buffer) == access

        for action in nest.actions:
            for node in walk(action.expressions, set(facts)):
                if node.op == "load":
                    fact = known.get(node.attr.buffer)
                    if fact is UNMADE and not is_in_grid(node.attr):
                        return True
                    facts[node] = fact if is_in_grid(node.attr) else None
                    facts[node] = (
                        UNMADE if any(facts[x] is UNMADE for x in node.args) else facts[node]
                    )
                else:
                    facts[node] = _folded(node, [facts[arg] for arg in node.args])
                facts[node] = known.get(node, facts[node]) if is_aligned else facts[node]
            if isinstance(action, Store) and _is_local(action) and is_in_grid(action.access):
                known[action.access.buffer] = facts[action.value]
            elif any(facts[x] is UNMADE for x in action.expressions):
                return True
            elif isinstance(action, Store) and known.get(action.access.buffer) is not UNMADE:
                known.pop(action.access.buffer, None)
    return False


def _is_local(store: Store) -> bool:
    return not store.combine and store.access.buffer.place in (Place.PRIVATE, Place.NOWHERE)


def _folded(node: Expr, args: list[Fact]) -> Fact:
    op, numbers = node.op, [x for x in args if isinstance(x, float)]
    if op == "const":
        return float(node.attr)
    if op == "select" and isinstance(args[0], float):
        return args[1] if args[0] else args[2]
    if op == "select" and args[1] == args[2] and isinstance(args[1], float):
        return args[1]
    if op == "mul" and 0 in numbers:
        return 0.0
    if op == "add" and -math.inf in numbers:
        return -math.inf
    if op == "div" and args[0] == 0:
        return 0.0
    if len(numbers) == len(args) and node.dtype.kind == "b" and op in _ON_CONDITIONS:
        return float(_ON_CONDITIONS[op](*numbers))
    return UNMADE if UNMADE in args else None


_ON_CONDITIONS = {"lt": operator.lt, "le": operator.le, "xor": operator.ne}
