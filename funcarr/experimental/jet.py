"""Taylor mode: all derivatives along a path, at a cost that is polynomial in their order."""

import math
from collections.abc import Callable, Sequence

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.interpret import build, interpret
from funcarr.core.program import Program
from funcarr.core.types import is_inexact
from funcarr.experimental.taylor import taylor_program
from funcarr.pytree import PyTree
from funcarr.scipy.special import gamma
from funcarr.transforms.differentiated import Differentiated
from funcarr.transforms.flags import Flags
from funcarr.transforms.runner import derive

__all__ = ["fact", "jet", "jet2", "zero_series"]

zero_series: Sequence[PyTree] = ()
"""In place of a series, for an argument that stays constant."""

_HIGHEST_ORDER = 170  # whose factorial is a float


def fact(n: ArrayLike) -> Array:
    """The factorial, as a float."""
    return gamma(fnp.add(n, 1.0))


def _with_all_terms(program: Program, order: int, moving: Flags, is_scaled: bool) -> Program:
    """Each moving input is followed by its terms, and so is every output."""
    expanded = taylor_program(program, order, moving, (True,) * len(program.outputs))[0]
    if not is_scaled:
        return expanded
    factors = [float(math.factorial(k)) for k in range(order + 1)]
    of_inputs = [c for moves in moving for c in factors[: 1 + order * moves]]

    def scaled(*flat: Array) -> list[Array]:
        results = interpret(expanded, [x if c == 1 else x / c for x, c in zip(flat, of_inputs)])
        pairs = zip(results, factors * len(program.outputs))
        return [y * c if c > 1 and is_inexact(y.dtype) else y for y, c in pairs]

    return build(scaled, expanded.input_types)


def _terms(x: Array, given: Sequence[ArrayLike]) -> list[Array]:
    if x.dtype.kind == "b" or not given:
        return []
    if not is_inexact(x.dtype):
        message = f"`jet` moves floats, but an argument is {x.type}"
        raise error(TypeError, f"{message}. Write 1.0 for 1, or give it `zero_series`")
    terms = [fnp.asarray(term, x.dtype) for term in given]
    for term in terms:
        if term.shape not in (x.shape, ()):
            raise error(ValueError, f"a term of {x.type} cannot have the shape {term.shape}")
    return [p.broadcast_to(term, x.shape) for term in terms]


def jet(
    fun: Callable[..., PyTree], primals: Sequence[PyTree], series: Sequence[Sequence[PyTree]],
    factorial_scaled: bool = True,
) -> tuple[PyTree, PyTree]:  # fmt: skip
    """The value and the derivatives of `fun(x(t))` at `t = 0`, from those of `x(t)`.

    Args:
        fun: The function.
        primals: Its positional arguments, which may be pytrees.
        series: For each argument, its first, second and later derivatives, or `zero_series`. Their
            number is the order.
        factorial_scaled: If false, terms in and out are Taylor coefficients: derivatives over `k!`.

    Returns:
        The result, and the same pytree with a list of terms in place of each array.

    >>> import funcarr.numpy as np
    >>> [float(term) for term in jet(lambda x: 1 / (1 - x), (0.0,), ([1.0, 0.0, 0.0, 0.0],))[1]]
    [1.0, 2.0, 6.0, 24.0]
    """
    orders = {len(terms) for terms in series if len(terms)} or {0}
    if len(primals) != len(series) or len(orders) > 1:
        lengths = f"{len(primals)} arguments and series of lengths {list(map(len, series))}"
        raise error(
            ValueError, f"`jet` needs a series of one length for each argument, not {lengths}"
        )
    if (order := orders.pop()) > _HIGHEST_ORDER:
        raise error(ValueError, f"`jet` goes up to order {_HIGHEST_ORDER}, not {order}")
    traced = Differentiated("jet", lambda xs: fun(*xs), tuple(primals), False, is_kept=True)
    given: list[list[PyTree]] = []
    for structure, terms in zip(traced.in_structure.children(), series):
        rows = [structure.flatten_up_to(term) for term in terms]
        given += [[row[k] for row in rows] for k in range(structure.num_leaves)]
    given += [[]] * (len(traced.inputs) - traced.count)
    groups = [[x, *_terms(x, terms)] for x, terms in zip(traced.inputs, given)]
    moving = tuple(len(group) > 1 for group in groups)
    runner = derive(_with_all_terms, traced.program, order, moving, bool(factorial_scaled))
    flat = runner([x for group in groups for x in group])
    starts = range(0, len(flat), order + 1)
    rebuilt = traced.out_structure.unflatten
    return rebuilt(flat[k] for k in starts), rebuilt(flat[k + 1 : k + order + 1] for k in starts)


def jet2(
    fun: Callable[..., PyTree], primals: Sequence[PyTree], series: Sequence[Sequence[PyTree]]
) -> tuple[PyTree, PyTree]:
    """`jet` on Taylor coefficients."""
    return jet(fun, primals, series, factorial_scaled=False)
