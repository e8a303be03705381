"""`checkpoint`."""

from collections.abc import Callable, Iterable
from typing import overload

from funcarr.pytree import PyTree
from funcarr.transforms.control.remat import remat
from funcarr.transforms.inner import record_at, weak_again
from funcarr.transforms.record import Decorator, P, R, is_traced, named_after, sift
from funcarr.transforms.scope import may_be_differentiated


@overload
def checkpoint(
    fun: Callable[P, R], *, prevent_cse: bool = True, static_argnums: int | Iterable[int] = ()
) -> Callable[P, R]: ...
@overload
def checkpoint(
    fun: None = None, *, prevent_cse: bool = True, static_argnums: int | Iterable[int] = ()
) -> Decorator: ...
def checkpoint(
    fun: Callable[P, R] | None = None,
    *,
    prevent_cse: bool = True,
    static_argnums: int | Iterable[int] = (),
) -> Callable[P, R] | Decorator:
    """The same function, whose inner values reverse mode computes again instead of saving them.

    That trades time for memory. JAX's `prevent_cse` and `static_argnums` are not needed here: the
    work is never shared again, and arguments reach the function as they are.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.grad(funcarr.checkpoint(lambda x: np.sin(np.sin(x))))(0.0)
    Array(1., dtype=float64)
    """
    if fun is None:
        return checkpoint

    @named_after(fun, "checkpoint")
    def recomputed(*args: P.args, **kwargs: P.kwargs) -> R:
        if not may_be_differentiated():
            return fun(*args, **kwargs)
        rebuild: Callable[[Iterable[object]], R]

        def traced_results() -> list[PyTree]:
            nonlocal rebuild
            tracers, rebuild = sift(fun(*args, **kwargs), is_traced)
            return tracers

        # Whatever it reads is an operand, whether that is an argument or is closed over.
        traced = record_at("checkpoint", traced_results, ())
        return rebuild(weak_again(traced, remat(*traced.captured, program=traced.program)))

    return recomputed
