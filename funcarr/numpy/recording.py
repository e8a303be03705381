"""The operators of a tracer, which plain `grad` records on every call.

Once an operator's function has a plan for the operands' types, all that is left to do is to add
that plan's equation. The checks on the way to the plan would take longer than that.
"""

from collections.abc import Callable
from typing import Any

from funcarr.core.array import Array
from funcarr.core.demand import truth
from funcarr.core.modes import state
from funcarr.core.tracer import Tracer
from funcarr.core.tracing import EAGER
from funcarr.eager.plans import Plans
from funcarr.lax.promotion import recurring_number
from funcarr.numpy import logic, products, ufuncs
from funcarr.primitives.arithmetic import LARGEST_INTEGER_POWER

# Each function, its operator, and the operator that gives it the operands the other way round.
_OPERATORS: list[tuple[Any, str, str]] = [
    (ufuncs.add, "__add__", "__radd__"),
    (ufuncs.subtract, "__sub__", "__rsub__"),
    (ufuncs.multiply, "__mul__", "__rmul__"),
    (ufuncs.divide, "__truediv__", "__rtruediv__"),
    (products.matmul, "__matmul__", "__rmatmul__"),
    (logic.less, "__lt__", "__gt__"),
    (logic.less_equal, "__le__", "__ge__"),
]


def _recording(name: str, plans: Plans, is_reflected: bool) -> Callable[[Tracer, Any], object]:
    general, find = getattr(Array, name), plans.get

    def method(x: Tracer, other: Any) -> object:
        trace, kind, y = x.recorder, type(other), other
        if trace is not state.trace or trace.staged or state.options:
            return general(x, other)
        if (kind is float or kind is int) and x.type.dtype.kind == "f":
            y = recurring_number(other, x.type.dtype)
        elif kind is not Tracer and kind is not Array:
            return general(x, other)
        plan = find((y.type, x.type) if is_reflected else (x.type, y.type))
        if plan is None or plan.step is None or x.weak or trace.mode is not EAGER:
            return general(x, other)
        primitive, result = plan.step
        inputs = (trace.lift(y), x.var_id) if is_reflected else (x.var_id, trace.lift(y))
        return trace.append(primitive, inputs, (), result)

    return method


def _power(x: Tracer, exponent: Any) -> object:
    if type(exponent) is int and 0 < exponent <= LARGEST_INTEGER_POWER and not state.options:
        return ufuncs._raising_to(exponent)(x)
    return Array.__pow__(x, exponent)


def install() -> None:
    """Give `Tracer` these operators. `Array` must have its own already."""
    Tracer.__bool__, Tracer.__pow__ = truth, _power  # type: ignore[assignment]
    for function, name, reflection in _OPERATORS:
        setattr(Tracer, name, _recording(name, function.plans, False))
        setattr(Tracer, reflection, _recording(reflection, function.plans, True))
