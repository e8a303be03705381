"""From a jaxpr to funcarr's primitives.

A rule in `rules/` translates each of JAX's own primitives. Any other is expanded into those: its
lowering rule is run with a stand-in for MLIR, on funcarr's tracers.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, TypeAlias

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.interpret import build
from funcarr.core.modes import outside_traces, switched
from funcarr.core.program import Program
from funcarr.core.types import FLOAT32, ArrayType
from funcarr.jax import internals
from funcarr.jax.values import BFLOAT16, Aval, Unsupported, as_array, conformed, type_of

AnyJaxpr: TypeAlias = ClosedJaxpr | Jaxpr
Rule: TypeAlias = Callable[..., Array | Sequence[Array] | None]
"""`(equation, *operands, **params)`. It need not cast or broadcast its results.

With None it leaves the equation to be expanded.

A rule names every parameter that it honours. So one that a new release of JAX adds is an error,
and the equation is expanded or left to XLA, never translated wrongly.
"""

RULES: dict[str, Rule] = {}

# These say where or how exactly to compute. funcarr has one device, and always full precision.
_HINTS = frozenset(
    {"accuracy", "out_sharding", "precision", "reduction_order", "sharding", "weak_type"}
)


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def translated(jaxpr: AnyJaxpr) -> Program:
    """The whole program. Its constants are part of it."""
    with outside_traces(), switched("watcher", None), jax.core.eval_context():
        return program_of(internals.on_plain_arrays(jaxpr))


def program_of(jaxpr: AnyJaxpr) -> Program:
    inputs = getattr(jaxpr, "jaxpr", jaxpr).invars
    return build(lambda *xs: applied(jaxpr, xs), [type_of(v.aval) for v in inputs])


def applied(closed: AnyJaxpr, arguments: Sequence[Array]) -> list[Array]:
    """Record a jaxpr's work in the current trace."""
    jaxpr = getattr(closed, "jaxpr", closed)
    constants = zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True)
    values = {v: as_array(x, v.aval) for v, x in constants}
    values.update(zip(jaxpr.invars, arguments, strict=True))
    unrounded: dict[int, Array] = {}

    def read(atom: Any) -> Array:
        return as_array(atom.val, atom.aval) if type(atom) is Literal else values[atom]

    for equation in _needed(jaxpr):
        operands = list(map(read, equation.invars))
        if unrounded and _converts_to_single(equation):
            operands = [unrounded.get(id(equation.invars[0]), operands[0])]
        for v, y in zip(equation.outvars, _results(equation, operands)):
            if y.dtype == FLOAT32 and v.aval.dtype == BFLOAT16:
                unrounded[id(v)], y = y, p.cast(y, BFLOAT16)
            values[v] = y
    return list(map(read, jaxpr.outvars))


def _converts_to_single(equation: JaxprEqn) -> bool:
    """XLA computes bfloat16 in single precision, and does not round a result to widen it again."""
    is_conversion = equation.primitive.name == "convert_element_type"
    return bool(is_conversion and equation.params["new_dtype"] == FLOAT32)


def _needed(jaxpr: Jaxpr) -> list[JaxprEqn]:
    needed, kept = set(map(id, jaxpr.outvars)), []
    for equation in reversed(jaxpr.eqns):
        if equation.effects or not needed.isdisjoint(map(id, equation.outvars)):
            kept.append(equation)
            needed.update(map(id, equation.invars))
    return kept[::-1]


def result_types(equation: JaxprEqn) -> list[ArrayType]:
    return [type_of(v.aval) for v in equation.outvars]


def _results(equation: JaxprEqn, operands: list[Array]) -> list[Array]:
    name, failure = equation.primitive.name, None
    try:
        types = result_types(equation)
    except Unsupported as reason:
        raise Unsupported(f"`{name}` gives {reason}") from None
    if not (equation.effects or any(type.size for type in types)):
        return list(map(p.zeros, types))
    for way in (_by_rule, _by_lowering, _by_implementation):
        try:
            found = way(equation, operands)
            if found is not None:
                results = [found] if isinstance(found, Array) else found
                return [_as_type(y, type) for y, type in zip(results, types, strict=True)]
        except Unsupported:  # from an equation inside this one
            raise
        except Exception as error:  # rules of any library run here, and XLA can still take over
            failure = failure or (error if way is _by_rule else None)
    detail = f" ({type(failure).__name__}: {str(failure).splitlines()[0]})" if failure else ""
    raise Unsupported(f"`{name}` has no translation{detail}") from failure


def _as_type(y: Array, type: ArrayType) -> Array:
    """All but the rounding to bfloat16, which `applied` does."""
    if y.type == type:
        return y
    is_unrounded = y.dtype == FLOAT32 and type.dtype == BFLOAT16
    return p.broadcast_to(y if is_unrounded else p.cast(conformed(y, type), type.dtype), type.shape)


def _by_rule(equation: JaxprEqn, operands: list[Array]) -> Array | Sequence[Array] | None:
    primitive = equation.primitive
    found = RULES.get(primitive.name) if internals.is_jaxs_own(primitive) else None
    params = {k: v for k, v in equation.params.items() if k not in _HINTS}
    return found and found(equation, *operands, **params)


def traced(function: Callable[..., Any], avals: Sequence[Aval]) -> ClosedJaxpr:
    """The jaxpr of a function at these types."""
    return jax.make_jaxpr(function)(*map(stand_in, avals))


def stand_in(aval: Aval) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)


def _expanded(
    function: Callable[..., Any], context: "_Context", /, *operands: Array, **params: object
) -> list[Array]:
    jaxpr = traced(functools.partial(function, **params), context.avals_in)
    if any(e.primitive is context.primitive for e in jaxpr.eqns) and len(jaxpr.eqns) == 1:
        raise NotImplementedError  # it only applies the primitive again
    arguments = list(map(conformed, operands, map(type_of, context.avals_in)))
    return applied(internals.on_plain_arrays(jaxpr), arguments)


@dataclass
class _Context:
    """As much of JAX's context for lowering as a rule needs that only calls JAX's functions."""

    primitive: object
    avals_in: Sequence[Aval]
    avals_out: Sequence[Aval] | None
    platforms: tuple[str] = ("cpu",)
    tokens_in = tokens_out = None
    module_context = SimpleNamespace(platforms=platforms)
    replace = replace

    @staticmethod
    def of(equation: JaxprEqn) -> "_Context":
        avals = ([v.aval for v in variables] for variables in (equation.invars, equation.outvars))
        return _Context(equation.primitive, *avals)  # type: ignore[arg-type]

    def set_tokens_out(self, tokens: object) -> None:
        pass


def _delegate(context: _Context, lowering: Rule, *operands: Array, **changes: Any) -> object:
    return lowering(context.replace(**changes), *operands)


_MLIR = SimpleNamespace(
    lower_fun=lambda fun, multiple_results=True: functools.partial(_expanded, fun),
    delegate_lowering=_delegate,
)


def _by_lowering(equation: JaxprEqn, operands: list[Array]) -> list[Array] | None:
    lowering = internals.lowering_rule(equation.primitive, _MLIR)
    with equation.ctx.manager:
        return lowering and list(lowering(_Context.of(equation), *operands, **equation.params))


def _by_implementation(equation: JaxprEqn, operands: list[Array]) -> list[Array] | None:
    """Not for an effect, which the implementation would carry out while it is traced."""
    if equation.effects or internals.is_jaxs_own(equation.primitive):
        return None
    return _expanded(equation.primitive.impl, _Context.of(equation), *operands, **equation.params)
