"""What the traces around the running code mean for it."""

import threading

from funcarr.core.modes import state
from funcarr.core.tracer import Tracer
from funcarr.core.tracing import Mode


class _Questions(threading.local):
    count = 0


questions = _Questions()
"""How often the order has been asked for. `jit` sees by it whether a trace depends on the order."""


def derivative_order() -> int:
    """How many derivatives are being taken here."""
    questions.count += 1
    return state.trace.scope.order if state.trace else 0


def may_be_differentiated() -> bool:
    """Whether a derivative of what is applied here is being taken, or could be later."""
    trace = state.trace
    is_kept = trace is not None and (trace.scope.is_kept or trace.mode is Mode.CLOSED)
    return derivative_order() > 0 or is_kept


def may_not_run() -> bool:
    """Whether this is the body of a branch or a loop, whose errors must wait until it runs."""
    return state.trace is not None and state.trace.scope.is_conditional


def is_settled(x: Tracer) -> bool:
    """Whether it is a primal of the rule that an outermost `vjp` or `linearize` is tracing.

    Their function may be differentiated later, but only in what it takes, so this never moves.
    """
    rule = x.recorder
    if rule is not state.trace or rule.scope.order or x.var_id not in rule.known.sources:
        return False
    outer = rule.parent
    return outer is not None and outer.parent is None and outer.name in ("vjp", "linearize")
