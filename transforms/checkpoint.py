"""`checkpoint`."""

from collections.abc import Callable, Iterable
from typing import Any

from funcarr.core.tracing import derivative_order
from funcarr.transforms.control import calls
from funcarr.transforms.control.staging import record_at
from funcarr.transforms.record import named_after


def checkpoint(
    fun: Callable[..., Any] | None = None,
    *,
    prevent_cse: bool = True,
    static_argnums: int | Iterable[int] = (),
) -> Any:
    """The same function, whose inner values reverse mode computes again instead of saving them.

    That trades time for memory. JAX's `prevent_cse` and `static_argnums` are not needed here: the
    work is never shared again, and arguments reach the function as they are.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.grad(funcarr.checkpoint(lambda x: np.sin(np.sin(x))))(0.0)
    Array(1., dtype=float64)
    """
    if fun is None:
        return lambda fun: checkpoint(fun, static_argnums=static_argnums)

    @named_after(fun, "checkpoint")
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        if not derivative_order():
            return fun(*args, **kwargs)
        # Whatever it reads is an operand, whether that is an argument or is closed over.
        traced = record_at("checkpoint", lambda: fun(*args, **kwargs), ())
        return traced.structure.unflatten(
            calls.checkpoint(*traced.captured, program=traced.program)
        )

    return recomputed
