"""Policies for `checkpoint`, which say what it may save and need not compute again.

A policy is any `policy(primitive, *operand_types, **params) -> bool`.
"""

from dataclasses import dataclass

from funcarr.core.primitive import Primitive
from funcarr.core.types import ArrayType, Axes
from funcarr.primitives.kinds import Contract
from funcarr.transforms.control.remat import Policy, named

__all__ = [
    "checkpoint_dots", "checkpoint_dots_with_no_batch_dims", "dots_saveable",
    "dots_with_no_batch_dims_saveable", "everything_saveable", "nothing_saveable",
    "save_any_names_but_these", "save_from_both_policies", "save_only_these_names",
]  # fmt: skip


def everything_saveable(*_: object, **__: object) -> bool:
    """Save all that the backward pass needs, as if there were no `checkpoint`."""
    return True


def nothing_saveable(*_: object, **__: object) -> bool:
    """Compute everything again, which is the default."""
    return False


def dots_saveable(primitive: Primitive[object], /, *_: ArrayType, **__: object) -> bool:
    """Save the products of matrices, and convolutions."""
    return isinstance(primitive, Contract)


def dots_with_no_batch_dims_saveable(
    primitive: Primitive[object], /, *_: ArrayType, **params: Axes
) -> bool:
    """Save the products whose operands share no batch axis: a layer's, but not attention's."""
    if not isinstance(primitive, Contract):
        return False
    return max(set(params["left"]) & set(params["right"]), default=-1) < 0  # the summed labels


checkpoint_dots = dots_saveable
checkpoint_dots_with_no_batch_dims = dots_with_no_batch_dims_saveable


# These compare by value, so a function that makes its policy on each call finds its cached work.
@dataclass(frozen=True)
class _Names:
    names: frozenset[str]
    are_saved: bool

    def __call__(self, primitive: Primitive[object], /, *_: ArrayType, **params: object) -> bool:
        return primitive is named and (params["name"] in self.names) == self.are_saved


@dataclass(frozen=True)
class _Either:
    policies: tuple[Policy, ...]

    def __call__(self, /, *args: object, **params: object) -> bool:
        return any(policy(*args, **params) for policy in self.policies)


def save_only_these_names(*names: str) -> Policy:
    """Save the values to which `checkpoint_name` has given one of these names."""
    return _Names(frozenset(names), True)


def save_any_names_but_these(*names: str) -> Policy:
    """Save the values to which `checkpoint_name` has given another name than these."""
    return _Names(frozenset(names), False)


def save_from_both_policies(policy_1: Policy, policy_2: Policy) -> Policy:
    """Save what either policy saves."""
    return _Either((policy_1, policy_2))
