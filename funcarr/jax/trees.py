"""Arguments and results that pass between the libraries: pytrees of either, and JAX's keys."""

import functools
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import jax

from funcarr import pytree
from funcarr.foreign.leaves import Leaves, taken_apart
from funcarr.jax.values import is_key
from funcarr.pytree import PyTree
from funcarr.pytree.exact_keys import exact_key
from funcarr.transforms.flags import chosen, negated, spread
from funcarr.transforms.record import is_operand


def _holds_arrays(x: object) -> bool:
    """Unlike a dataclass of options, such as a flax module, which is passed as it is."""
    return is_operand(x) or any(hasattr(leaf, "__array__") for leaf in pytree.flatten(x)[0])


def leaves_of(tree: PyTree) -> Leaves:
    """By JAX's rules, and by funcarr's inside what JAX takes for a leaf."""
    outer, structure = jax.tree.flatten(tree)
    flags = tuple(map(_holds_arrays, outer))
    arrays, rebuild, key = taken_apart(chosen(outer, flags))
    rest = chosen(outer, negated(flags))
    return Leaves(
        arrays,
        lambda new: structure.unflatten(spread(rebuild(new), flags, rest)),
        (structure, flags, key, exact_key(rest)),
    )


def as_words(values: Iterable[Any]) -> tuple[list[Any], Callable[..., list[Any]], Hashable]:
    """The values with each typed key as its words, which is funcarr's form of it.

    Second comes a function that turns such values back, and third what tells those apart.
    """
    values = list(values)
    kinds = tuple(jax.random.key_impl(x) if is_key(x) else None for x in values)
    words = [x if kind is None else jax.random.key_data(x) for x, kind in zip(values, kinds)]
    return words, functools.partial(_as_keys, kinds), kinds


def _as_keys(kinds: Iterable[object], values: Iterable[Any]) -> list[Any]:
    pairs = zip(values, kinds, strict=True)
    return [x if kind is None else jax.random.wrap_key_data(x, impl=kind) for x, kind in pairs]
