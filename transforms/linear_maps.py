"""`linearize`, `linear_transpose`, `hvp` and `elementwise_grad`."""

from collections.abc import Callable, Sequence

from funcarr import pytree
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.interpret import build
from funcarr.core.program import Program
from funcarr.core.tracing import Mode
from funcarr.core.types import is_inexact
from funcarr.pytree import PyTree
from funcarr.transforms.derivatives import grad, jvp, matching
from funcarr.transforms.differentiated import Differentiated
from funcarr.transforms.flags import cut
from funcarr.transforms.linearity import apply_transpose, nonlinear_part, with_zeros_shown
from funcarr.transforms.pickling import made_by
from funcarr.transforms.record import P, as_leaf, record
from funcarr.transforms.reverse import forward_passes
from funcarr.transforms.runner import derive
from funcarr.transforms.shapes import type_of


def linearize(
    fun: Callable[..., PyTree], *primals: PyTree, has_aux: bool = False
) -> tuple[PyTree, ...]:
    """`fun(*primals)`, and its derivative there as a function of tangents, which reuses its work.

    >>> import funcarr
    >>> y, slope = funcarr.linearize(lambda x: x**3, 2.0)
    >>> slope(0.5)
    Array(6., dtype=float64)
    """
    traced = Differentiated("linearize", lambda args: fun(*args), primals, has_aux, is_kept=True)
    first, linear = derive(forward_passes, traced.program, traced.count, traced.result_count)
    outputs, saved = cut(first(traced.inputs), len(traced.program.outputs))
    linear, in_structure = linear.beside(first), traced.in_structure
    out_structure = traced.out_structure
    types = traced.argument_types

    def push_forward(*tangents: PyTree) -> PyTree:
        return out_structure.unflatten(
            linear([*saved, *matching("tangents", tangents, in_structure, types)])
        )

    result, *aux = traced.rebuild(outputs)
    return result, push_forward, *aux


def _transposed_program(program: Program, count: int) -> Program:
    linear = tuple(k < count for k in range(len(program.inputs)))
    known = len(program.inputs) - count
    if culprit := nonlinear_part(program, linear):
        raise error(
            ValueError,
            f"`linear_transpose` needs a linear function, but this one applies {culprit}",
        )
    types = program.input_types[count:] + program.output_types
    return build(lambda *xs: apply_transpose(program, linear, xs[:known], xs[known:]), types)


def linear_transpose(
    fun: Callable[..., PyTree], *primals: PyTree
) -> Callable[[PyTree], tuple[PyTree, ...]]:
    """The transpose of a linear function. Only the shapes and dtypes of `primals` matter.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.linear_transpose(np.cumsum, np.zeros(3))(np.ones(3))
    (Array([3., 2., 1.], dtype=float64),)
    """
    leaves, structure = pytree.flatten(primals)
    types = list(map(type_of, leaves))
    if not all(is_inexact(t.dtype) for t in types):
        raise error(TypeError, f"`linear_transpose` needs float arguments, not {types}")
    traced = record(
        "linear_transpose",
        lambda *xs: fun(*structure.unflatten(xs)),
        types,
        mode=Mode.EAGER,
        is_kept=True,
    )
    traced = with_zeros_shown(traced)
    runner = derive(_transposed_program, traced.program, len(types))

    def transposed(cotangent: PyTree) -> PyTree:
        cotangents = matching("cotangent", cotangent, traced.structure, traced.program.output_types)
        return structure.unflatten(runner(traced.captured + cotangents))

    return transposed


def hvp(
    fun: Callable[..., PyTree], primals: Sequence[PyTree], tangents: Sequence[PyTree]
) -> PyTree:
    """The Hessian of a scalar function at `primals`, times `tangents`, without forming it.

    The arguments are tuples, as for `jvp`. One primal gives one product, and several a tuple.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.hvp(lambda x: np.sum(x**3), (np.array([1.0, 2.0]),), (np.array([1.0, 0.0]),))
    Array([6., 0.], dtype=float64)
    """
    is_single = not isinstance(primals, tuple | list) or len(primals) == 1
    return jvp(grad(fun, 0 if is_single else tuple(range(len(primals)))), primals, tangents)[1]


def elementwise_grad(
    fun: Callable[P, PyTree], argnums: int | Sequence[int] = 0
) -> Callable[P, PyTree]:
    """The gradient of the sum of the results, which for an elementwise function is its slope.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.elementwise_grad(np.square)(np.array([1.0, 3.0]))
    Array([2., 6.], dtype=float64)
    """

    def total(*args: P.args, **kwargs: P.kwargs) -> Array:
        leaves = [
            as_leaf(y, "the function given to `elementwise_grad` returned")
            for y in pytree.flatten(fun(*args, **kwargs))[0]
        ]
        sums = [y.sum() for y in leaves]
        return sum(sums[1:], sums[0])

    return made_by("elementwise_grad", fun, elementwise_grad, fun, argnums)(grad(total, argnums))
