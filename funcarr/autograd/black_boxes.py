"""Calling a function that funcarr does not look into, whose derivatives are given by rules."""

import contextlib
import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

import numpy as np

from funcarr import lax, pytree
from funcarr.autograd.slopes import Values, attached
from funcarr.autograd.values import getval, holds_tracer, leaves_like
from funcarr.core.array import Array, as_array
from funcarr.core.demand import peek
from funcarr.core.errors import error
from funcarr.core.tracer import Tracer, is_weak
from funcarr.core.types import is_inexact
from funcarr.pytree import PyTree
from funcarr.transforms.flags import Flags, chosen, cut, negated, spread

Function: TypeAlias = Callable[..., PyTree]
Argnums: TypeAlias = tuple[int, ...]
Args: TypeAlias = tuple[PyTree, ...]
Kwargs: TypeAlias = dict[str, PyTree]
Vjp: TypeAlias = Callable[[PyTree], Iterable[PyTree]]
VjpMaker: TypeAlias = Callable[[Argnums, PyTree, Args, Kwargs], Vjp]
Jvp: TypeAlias = Callable[[Argnums, Sequence[PyTree], PyTree, Args, Kwargs], PyTree]


class MissingRuleError(NotImplementedError):
    """A primitive was differentiated in an argument or a mode that it has no rule for."""


@dataclass
class Made:
    """A VJP that was made at its function's call, and so saw the state of that moment."""

    argnums: Argnums
    vjp: Vjp


class _Tape(threading.local):
    """What keeps the VJPs alive, while a reverse derivative is taken."""

    made: list[Made] | None = None


tape = _Tape()
# A program gets a VJP's number as an input. If it held the VJP, no program would ever recur.
_by_number: weakref.WeakValueDictionary[int, Made] = weakref.WeakValueDictionary()
_numbers = itertools.count(1)


class BlackBox:
    """A function with its rules. Called with tracers, it runs once, on their values."""

    def __init__(self, fun: Function) -> None:
        self.fun, self.name = fun, getattr(fun, "__name__", repr(fun))
        self.make_vjp: VjpMaker = lambda argnums, *_: self.refuse("VJP", argnums)
        self.jvp: Jvp = lambda argnums, *_: self.refuse("JVP", argnums)

    def refuse(self, mode: str, argnums: Argnums) -> NoReturn:
        which = f"argument {', '.join(map(str, argnums))}"
        advice = f"give it one with `funcarr.autograd.extend.def{mode.lower()}`"
        raise error(MissingRuleError, f"`{self.name}` has no {mode} for {which}; {advice}")

    def __call__(self, *args: PyTree, **kwargs: PyTree) -> PyTree:
        tracers = [x for x in _flatten((args, kwargs))[0] if isinstance(x, Tracer)]
        if any(peek(x) is None for x in tracers):  # as under `jit`, where it must be traced
            ans, number = self.fun(*_map(_still, args), **_map(_still, kwargs)), 0
        else:
            plain, options = tuple(map(getval, args)), {k: getval(x) for k, x in kwargs.items()}
            ans = self.fun(*plain, **options)
            number = self._made_now(_float_argnums(args), ans, plain, options)
        return _recorded(self, number, ans, args, kwargs)

    def _made_now(self, argnums: Argnums, ans: PyTree, args: Args, kwargs: Kwargs) -> int:
        if tape.made is not None and argnums:
            # An argument may be traced and yet at rest, so a missing rule may not matter.
            with contextlib.suppress(MissingRuleError):
                made = Made(argnums, self.make_vjp(argnums, ans, args, kwargs))
                _by_number[number := next(_numbers)] = made
                tape.made.append(made)
                return number
        return 0


def _is_opaque(x: object) -> bool:
    return type(x) is not tuple and not holds_tracer([x])


def _flatten(tree: PyTree) -> tuple[list[PyTree], pytree.PyTreeDef]:
    """Untraced lists, dicts and objects stay whole, as they may be a function's own state."""
    return pytree.flatten(tree, lambda x: x is not tree and _is_opaque(x))


def _map(function: Function, tree: PyTree) -> PyTree:
    leaves, structure = _flatten(tree)
    return structure.unflatten(map(function, leaves))


def _still(x: object) -> object:
    return lax.stop_gradient(x) if isinstance(x, Tracer) else x


def _float_argnums(args: Args) -> Argnums:
    def may_move(x: object) -> bool:
        return isinstance(x, Tracer) and is_inexact(x.dtype)

    return tuple(k for k, x in enumerate(args) if any(map(may_move, _flatten((x,))[0])))


def _is_numeric(x: object) -> bool:
    if type(x) is int:
        return abs(x) < 1 << 63
    is_numpys = type(x) is np.ndarray or isinstance(x, np.generic)
    return is_weak(x) or isinstance(x, Array) or (is_numpys and _is_supported(x))


def _is_supported(x: PyTree) -> bool:
    return x.dtype.kind in "biufc" and x.dtype.char not in "gG"  # no long doubles


def _as_given(x: PyTree, was_number: bool = False) -> PyTree:
    if isinstance(x, Tracer) or x.ndim:
        return x
    return x.item() if was_number else x[()]


def _recorded(box: BlackBox, number: int, ans: PyTree, args: Args, kwargs: Kwargs) -> PyTree:
    """The result, with the derivative that the rules give."""
    (results, gives), (given, takes), (options, names) = (
        pytree.flatten(ans), _flatten(args), _flatten(kwargs),
    )  # fmt: skip
    for y in results:
        if not _is_numeric(y) and not isinstance(y, str):
            kind = type(y).__name__
            raise error(TypeError, f"`{box.name}` returned a {kind}, which has no derivative")
    is_float = tuple(_is_numeric(y) and is_inexact(np.result_type(y)) for y in results)
    if not any(is_float):
        return ans
    fixed = chosen(results, negated(is_float))
    leaves = [*chosen(results, is_float), number, *fixed, *given, *options]
    call = Call(box, (gives, takes, names), is_float, leaves)
    operands = map(as_array, chosen(leaves, call.is_numeric))
    found = attached(*operands, of=call, count=sum(is_float))
    return gives.unflatten(spread(found, is_float, fixed))


class Call:
    """The form of one call, which compares equal when it recurs with other numbers.

    Its leaves are the floats of the result, the number of the VJP, and then the rest of the
    result, the arguments and the keywords. Those that are numeric are the operands.
    """

    def __init__(
        self, box: BlackBox, structures: tuple[pytree.PyTreeDef, ...], is_float: Flags,
        leaves: Sequence[object],
    ) -> None:  # fmt: skip
        self.box, self.name, self.is_float = box, box.name, is_float
        self.gives, self.takes, self.names = structures
        self.is_numeric = tuple(map(_is_numeric, leaves))
        self.is_number = tuple(map(is_weak, chosen(leaves, self.is_numeric)))
        self.others = chosen(leaves, negated(self.is_numeric))
        others = [x if type(x) is str else id(x) for x in self.others]
        self.key: Hashable = (box, structures, is_float, self.is_numeric, self.is_number, *others)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return self.name

    def push(self, point: Values, moving: Flags, tangents: Values) -> Values:
        _, ans, args, kwargs = self._unpacked(point)
        moves, found = self._moving_arguments(moving), iter(map(_as_given, tangents))
        gs = []
        for k, flags in moves.items():
            leaves = self.takes.child(k).flatten_up_to(args[k])
            parts = [next(found) if flag else _zero(x) for x, flag in zip(leaves, flags)]
            gs.append(self.takes.child(k).unflatten(parts))
        slope = self.box.jvp(tuple(moves), gs, ans, args, kwargs)
        return chosen(leaves_like(slope, self.gives), self.is_float)

    def pull(self, point: Values, moving: Flags, cotangents: Values) -> Values:
        number, ans, args, kwargs = self._unpacked(point)
        moves = self._moving_arguments(moving)
        # A higher derivative must see how the VJP depends on the point, so it makes another.
        made = None if holds_tracer(point) else _by_number.get(number)
        made = made or Made(tuple(moves), self.box.make_vjp(tuple(moves), ans, args, kwargs))
        at_rest = map(_zero, chosen(self.gives.flatten_up_to(ans), negated(self.is_float)))
        g = self.gives.unflatten(spread(map(_as_given, cotangents), self.is_float, at_rest))
        found = dict(zip(made.argnums, made.vjp(g), strict=True))
        return [
            leaf
            for k, flags in moves.items()
            for leaf in chosen(leaves_like(found[k], self.takes.child(k)), flags)
        ]

    def _parts(self, operands: Iterable[PyTree], others: Iterable[PyTree]) -> list[Values]:
        count, leaves = sum(self.is_float), spread(operands, self.is_numeric, others)
        return cut(leaves, count, 1, len(self.is_float) - count, self.takes.num_leaves)

    def _unpacked(self, point: Values) -> tuple[int, PyTree, PyTree, PyTree]:
        values = map(_as_given, point, self.is_number)
        floats, (number,), fixed, given, options = self._parts(values, self.others)
        ans = self.gives.unflatten(spread(floats, self.is_float, fixed))
        return number, ans, self.takes.unflatten(given), self.names.unflatten(options)

    def _moving_arguments(self, moving: Flags) -> dict[int, Sequence[bool]]:
        """For each argument that moves, which of its leaves do."""
        *_, given, options = self._parts(moving, itertools.repeat(False))
        if any(options):
            advice = "Pass what is differentiated by position."
            raise error(MissingRuleError, f"`{self.name}` has no rules for keywords. {advice}")
        runs = cut(given, *(child.num_leaves for child in self.takes.children()))
        return {k: flags for k, flags in enumerate(runs) if any(flags)}


def _zero(x: PyTree) -> PyTree:
    return np.zeros(np.shape(x), np.result_type(x))[()] if _is_numeric(x) else None
