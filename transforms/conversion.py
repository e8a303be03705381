"""`closure_convert`."""

from collections.abc import Callable

from funcarr import pytree
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.tracer import is_weak
from funcarr.core.tracing import Mode
from funcarr.core.types import is_inexact
from funcarr.pytree import PyTree
from funcarr.transforms.derivatives import matching
from funcarr.transforms.flags import chosen, cut, negated, spread
from funcarr.transforms.record import is_traced, record
from funcarr.transforms.runner import derive, unchanged
from funcarr.transforms.shapes import type_of


def closure_convert(
    fun: Callable[..., PyTree], *example_args: PyTree
) -> tuple[Callable[..., PyTree], list[Array]]:
    """`fun` with the traced floats that it closes over as further arguments, and those floats.

    A custom rule of a function that takes `fun` can then give derivatives in them too. The new
    function takes arguments of the examples' types.

    >>> import funcarr
    >>> def f(a):
    ...     scaled, closed_over = funcarr.closure_convert(lambda x: a * x, 1.0)
    ...     return scaled(3.0, *closed_over)
    >>> funcarr.grad(f)(2.0)
    Array(3., dtype=float64)
    """
    leaves, structure = pytree.flatten(example_args)
    types = list(map(type_of, leaves))
    program, captured, results, *_ = record(
        "closure_convert",
        lambda *xs: fun(*structure.unflatten(xs)),
        types,
        map(is_weak, leaves),
        Mode.EAGER,
        is_kept=True,
    )
    is_hoisted = [is_traced(x) and is_inexact(x.dtype) for x in captured]
    hoisted, rest = chosen(captured, is_hoisted), chosen(captured, negated(is_hoisted))
    takes, count = pytree.flatten((*example_args, *hoisted))[1], len(example_args) + len(hoisted)
    runner, wanted = derive(unchanged, program), types + [x.type for x in hoisted]

    def converted(*args: PyTree) -> PyTree:
        if len(args) != count:
            raise error(
                TypeError, f"this converted closure takes {count} arguments, not {len(args)}"
            )
        own, given = cut(matching("arguments", args, takes, wanted), len(types))
        return results.unflatten(runner([*own, *spread(given, is_hoisted, rest)]))

    return converted, hoisted
