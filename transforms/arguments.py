"""The arguments of a jitted function: which are static or donated, and the key of a call."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import starmap

import numpy as np

from funcarr import pytree
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.modes import state
from funcarr.core.tracer import is_weak
from funcarr.eager.borrowing import borrowed
from funcarr.pytree import PyTree
from funcarr.pytree.exact_keys import exact_key
from funcarr.transforms.record import as_leaf, as_positions, is_operand, positional_names
from funcarr.transforms.shapes import ShapeDtypeStruct


class Call:
    """The arguments of one call, with the static ones set aside and the others flattened."""

    def __init__(
        self,
        args: Sequence[object],
        kwargs: dict[str, object],
        positions: set[int],
        names: set[str],
        borrow: bool,
        donated: tuple[set[int], set[str]] | None = None,
        is_abstract: bool = False,
    ) -> None:
        self.static: dict[int | str, object] = {
            k % len(args): args[k] for k in positions if -len(args) <= k < len(args)
        }
        self.static |= {name: value for name, value in kwargs.items() if name in names}
        dynamic = (
            [None if k in self.static else x for k, x in enumerate(args)],
            {name: None if name in self.static else x for name, x in kwargs.items()},
        )
        leaves, self.structure, structure_key = pytree.flatten_with_key(dynamic)
        if is_abstract:
            leaves = [x.stand_in() if isinstance(x, ShapeDtypeStruct) else x for x in leaves]
        self.arrays = [_as_argument(x, borrow) for x in leaves]
        self.weak = tuple(map(is_weak, leaves))
        self.types = [x.type for x in self.arrays]
        self.donated: list[int] = []
        if donated:
            given = [k in donated[0] or k - len(args) in donated[0] for k in range(len(args))]
            flags = pytree.broadcast_prefix(
                (given, {name: name in donated[1] for name in kwargs}), dynamic
            )
            self.donated = [k for k, flag in enumerate(flags) if flag]
        self.key = (
            structure_key,
            state.options,
            state.narrows,
            self.weak,
            _static_key(self.static),
            *self.types,
        )

    def with_leaves(
        self, leaves: Iterable[object], wrap_static: Callable[[object], object] = lambda x: x
    ) -> tuple[tuple[object, ...], dict[str, object]]:
        """`(args, kwargs)`, with these in place of the arrays."""
        dynamic: PyTree = self.structure.unflatten(leaves)

        def filled(key: int | str, x: object) -> object:
            return wrap_static(self.static[key]) if key in self.static else x

        args = tuple(starmap(filled, enumerate(dynamic[0])))
        return args, {name: filled(name, x) for name, x in dynamic[1].items()}


def _as_argument(x: object, borrow: bool) -> Array:
    if isinstance(x, Array) and not x.weak:
        return x.snapshot()
    if (
        borrow
        and not state.narrows
        and type(x) is np.ndarray
        and x.dtype.kind in "biufc"
        and x.dtype.isnative
    ):
        return borrowed(x)
    if not is_operand(x):
        raise error(
            TypeError,
            f"`jit` traces arrays and numbers, but got a {type(x).__name__}. "
            "Name that argument in static_argnums or static_argnames.",
        )
    return as_leaf(x, "`jit` got")


def _static_key(static: dict[int | str, object]) -> Hashable:
    for name, value in static.items():
        try:
            hash(value)
        except TypeError:
            kind = type(value).__name__
            raise error(
                TypeError, f"the static argument {name!r} must be hashable, but it is a {kind}"
            ) from None
    return exact_key(static) if static else None


def named_parameters(
    fun: Callable[..., object],
    numbers: int | Iterable[int] | None,
    names: str | Iterable[str] | None,
    role: str = "static",
) -> tuple[set[int], set[str]]:
    """Positions and names, each completed from the other by the signature."""
    positions = set(as_positions(() if numbers is None else numbers))
    keywords = {names} if isinstance(names, str) else set(names or ())
    if not positions and not keywords:
        return positions, keywords
    parameters = list(inspect.signature(fun).parameters.values())
    kinds = {parameter.kind for parameter in parameters}
    positional = positional_names(fun)
    unknown: set[int | str] = set()
    if inspect.Parameter.VAR_KEYWORD not in kinds:
        unknown |= keywords - {parameter.name for parameter in parameters}
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        unknown |= {k for k in positions if not -len(positional) <= k < len(positional)}
    if unknown:
        raise error(
            ValueError,
            f"`jit` was told that {unknown} is {role}, but the function has no such parameter",
        )
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        positions = {k % len(positional) for k in positions}
    for k, name in enumerate(positional):
        if k in positions or name in keywords:
            positions.add(k)
            keywords.add(name)
    return positions, keywords
