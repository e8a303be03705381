"""What the traces around the running code mean for it."""

import threading

from funcarr.core.modes import state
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
