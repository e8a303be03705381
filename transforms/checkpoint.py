"""`checkpoint`."""

from collections.abc import Callable, Iterable
from typing import Any

from funcarr import pytree
from funcarr.core.tracer import Tracer
from funcarr.transforms.control.remat import remat
from funcarr.transforms.flags import chosen, negated, spread
from funcarr.transforms.inner import record_at, weak_again
from funcarr.transforms.record import named_after
from funcarr.transforms.scope import may_be_differentiated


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
        if not may_be_differentiated():
            return fun(*args, **kwargs)
        leaves: list[object] = []
        structure = None

        def traced_results() -> list[object]:
            nonlocal structure
            leaves[:], structure = pytree.flatten(fun(*args, **kwargs))
            return [x for x in leaves if isinstance(x, Tracer)]

        # Whatever it reads is an operand, whether that is an argument or is closed over.
        traced = record_at("checkpoint", traced_results, ())
        results = weak_again(traced, remat(*traced.captured, program=traced.program))
        is_traced = [isinstance(x, Tracer) for x in leaves]
        assert structure is not None
        return structure.unflatten(spread(results, is_traced, chosen(leaves, negated(is_traced))))

    return recomputed
