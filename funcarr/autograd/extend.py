"""Functions that are differentiated by rules of their own.

>>> import math
>>> from funcarr.autograd import grad
>>> sine = primitive(math.sin)
>>> defvjp(sine, lambda ans, x: lambda g: g * math.cos(x))
>>> float(grad(sine)(0.0))
1.0
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Literal

from funcarr.autograd.black_boxes import Argnums, Args, BlackBox, Jvp, Kwargs, Vjp, VjpMaker
from funcarr.autograd.namespaces import Function, either
from funcarr.autograd.values import getval
from funcarr.autograd.vspaces import VSpace, vspace
from funcarr.core.errors import error
from funcarr.core.tracer import Tracer as Box
from funcarr.pytree import PyTree

__all__ = [
    "Box", "VSpace", "def_linear", "defjvp", "defjvp_argnum", "defjvp_argnums", "defvjp",
    "defvjp_argnum", "defvjp_argnums", "notrace_primitive", "primitive", "vspace",
]  # fmt: skip


def primitive(f_raw: Function) -> Function:
    """The same function, which always gets plain values, and is differentiated by its rules."""
    return either(f_raw, BlackBox(f_raw))


def notrace_primitive(f_raw: Function) -> Function:
    """The same function, which always gets plain values, and whose result is a constant."""

    def on_values(*args: PyTree, **kwargs: PyTree) -> PyTree:
        return f_raw(*map(getval, args), **{key: getval(x) for key, x in kwargs.items()})

    return either(f_raw, on_values)


def _box(fun: Function) -> BlackBox:
    """Where a function's rules are. One of NumPy's or SciPy's gives up funcarr's for them."""
    attributes = getattr(fun, "__dict__", {})
    if "traced" not in attributes:
        raise error(TypeError, f"{fun!r} can have no rules until it is wrapped in `primitive`")
    if not isinstance(attributes["traced"], BlackBox):
        attributes["traced"] = BlackBox(attributes["fun"])
    box: BlackBox = attributes["traced"]
    return box


def _by_position(
    box: BlackBox, mode: str, rules: Sequence[object], argnums: Iterable[int] | None
) -> Function:
    """A function from the position of an argument to its rule."""
    for rule in rules:
        if not (rule is None or callable(rule) or (mode, rule) == ("JVP", "same")):
            raise error(TypeError, f"a {mode} of `{box.name}` must be a function, not {rule!r}")
    table = dict(zip(itertools.count() if argnums is None else argnums, rules))
    return lambda argnum: table[argnum] if argnum in table else box.refuse(mode, (argnum,))


def defvjp_argnums(fun: Function, vjpmaker: VjpMaker) -> None:
    """Set `vjpmaker(argnums, ans, args, kwargs)(g)`, which gives a cotangent for each argnum."""
    _box(fun).make_vjp = vjpmaker


def defvjp_argnum(fun: Function, vjpmaker: Function) -> None:
    """Set `vjpmaker(argnum, ans, args, kwargs)(g)`, which gives the cotangent of one argument."""

    def make(argnums: Argnums, ans: PyTree, args: Args, kwargs: Kwargs) -> Vjp:
        vjps = [vjpmaker(argnum, ans, args, kwargs) for argnum in argnums]
        return lambda g: [vjp(g) for vjp in vjps]

    defvjp_argnums(fun, make)


def defvjp(
    fun: Function, *vjpmakers: Function | None, argnums: Iterable[int] | None = None
) -> None:
    """Set `vjpmaker(ans, *args, **kwargs)(g)` for each argument, or None for slope zero."""
    rule_for = _by_position(_box(fun), "VJP", vjpmakers, argnums)

    def make(argnum: int, ans: PyTree, args: Args, kwargs: Kwargs) -> PyTree:
        rule = rule_for(argnum)
        return (lambda g: None) if rule is None else rule(ans, *args, **kwargs)

    defvjp_argnum(fun, make)


def defjvp_argnums(fun: Function, jvpmaker: Jvp) -> None:
    """Set `jvpmaker(argnums, gs, ans, args, kwargs)`, which gives the result's tangent."""
    _box(fun).jvp = jvpmaker


def defjvp_argnum(fun: Function, jvpmaker: Function) -> None:
    """Set `jvpmaker(argnum, g, ans, args, kwargs)`, which gives one argument's part of it."""

    def jvp(argnums: Argnums, gs: Sequence[PyTree], ans: PyTree, *call: PyTree) -> PyTree:
        parts = [jvpmaker(argnum, g, ans, *call) for argnum, g in zip(argnums, gs)]
        parts = [part for part in parts if part is not None]
        return functools.reduce(vspace(ans).add, parts) if parts else None

    defjvp_argnums(fun, jvp)


def defjvp(
    fun: Function, *jvpfuns: Function | Literal["same"] | None, argnums: Iterable[int] | None = None
) -> None:
    """Set `jvpfun(g, ans, *args, **kwargs)` for each argument.

    None means slope zero, and `"same"` that the function is linear in that argument.
    """
    rule_for = _by_position(_box(fun), "JVP", jvpfuns, argnums)

    def part(argnum: int, g: PyTree, ans: PyTree, args: Args, kwargs: Kwargs) -> PyTree:
        rule = rule_for(argnum)
        if rule == "same":
            return _linear(fun, argnum, g, ans, args, kwargs)
        return None if rule is None else rule(g, ans, *args, **kwargs)

    defjvp_argnum(fun, part)


def def_linear(fun: Function) -> None:
    """Set the JVP of a function that is linear in each of its arguments."""
    defjvp_argnum(fun, functools.partial(_linear, fun))


def _linear(fun: Function, argnum: int, g: PyTree, _: PyTree, args: Args, kwargs: Kwargs) -> PyTree:
    return fun(*args[:argnum], g, *args[argnum + 1 :], **kwargs)
