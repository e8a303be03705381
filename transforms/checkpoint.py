"""`checkpoint` and `checkpoint_name`."""

import functools
from collections.abc import Callable, Iterable
from typing import overload

from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.interpret import build
from funcarr.core.tracer import as_weak
from funcarr.pytree import PyTree
from funcarr.transforms.control.remat import Policy, named, remat
from funcarr.transforms.inner import record_at, weak_again
from funcarr.transforms.record import Decorator, P, R, is_traced, named_after, sift
from funcarr.transforms.scope import may_be_differentiated


@overload
def checkpoint(
    fun: Callable[P, R],
    *,
    prevent_cse: bool = True,
    policy: Policy | None = None,
    static_argnums: int | Iterable[int] = (),
) -> Callable[P, R]: ...
@overload
def checkpoint(
    fun: None = None,
    *,
    prevent_cse: bool = True,
    policy: Policy | None = None,
    static_argnums: int | Iterable[int] = (),
) -> Decorator: ...
def checkpoint(
    fun: Callable[P, R] | None = None,
    *,
    prevent_cse: bool = True,
    policy: Policy | None = None,
    static_argnums: int | Iterable[int] = (),
) -> Callable[P, R] | Decorator:
    """The same function, whose inner values reverse mode computes again instead of saving them.

    That trades time for memory. A `policy` from `funcarr.checkpoint_policies` says which values to
    save all the same. JAX's `prevent_cse` and `static_argnums` are not needed here: the work is
    never shared again, and arguments reach the function as they are.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.grad(funcarr.checkpoint(lambda x: np.sin(np.sin(x))))(0.0)
    Array(1., dtype=float64)
    """
    if not (policy is None or callable(policy)):
        raise error(TypeError, f"a policy is one of `funcarr.checkpoint_policies`, not {policy!r}")
    if fun is None:
        return functools.partial(checkpoint, policy=policy)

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
        results = remat(*traced.captured, program=traced.program, policy=policy)
        return rebuild(weak_again(traced, results))

    return recomputed


def checkpoint_name(x: R, name: str) -> R:
    """The same pytree, whose arrays the policy of a `checkpoint` around it knows by this name."""
    if not may_be_differentiated():
        return x

    def with_name(leaf: Array) -> Array:
        (y,) = named(leaf, program=build(lambda v: [v], [leaf.type]), name=name)
        return as_weak(y) if leaf.weak else y

    tracers, rebuild = sift(x, is_traced)
    result: R = rebuild(map(with_name, tracers))
    return result
