"""The arguments or results of a function that passes between two libraries."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeAlias

from funcarr import pytree
from funcarr.pytree import PyTree
from funcarr.pytree.exact_keys import exact_key
from funcarr.transforms.flags import chosen, negated, spread
from funcarr.transforms.record import is_operand

Rebuild: TypeAlias = Callable[[Iterable[object]], PyTree]


class Leaves(NamedTuple):
    """A pytree, taken apart.

    Attributes:
        arrays: The leaves that are traced.
        rebuild: Gives the tree with others in their places. It does not hold them.
        key: Tells trees apart by all but those leaves.
    """

    arrays: list[PyTree]
    rebuild: Rebuild
    key: Hashable


def is_traceable(x: object) -> bool:
    """A function may take a Python integer or boolean for a size or an option, so those are not."""
    return is_operand(x) and not isinstance(x, int)


def taken_apart(tree: PyTree) -> Leaves:
    leaves, structure, key = pytree.flatten_with_key(tree)
    flags = tuple(map(is_traceable, leaves))
    rest = chosen(leaves, negated(flags))
    return Leaves(
        chosen(leaves, flags),
        lambda new: structure.unflatten(spread(new, flags, rest)),
        (key, flags, exact_key(rest)),
    )
