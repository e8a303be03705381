"""`jacfwd`, `jacrev` and `hessian`: a derivative for each vector of a basis, batched."""

from collections.abc import Callable, Sequence
from itertools import accumulate

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.interpret import build
from funcarr.core.program import Program
from funcarr.core.types import ArrayType, is_inexact
from funcarr.pytree import PyTree
from funcarr.transforms.batch import apply_batched, ensure_batched
from funcarr.transforms.derivatives import tangents_of
from funcarr.transforms.differentiated import Differentiated, Options
from funcarr.transforms.flags import cut
from funcarr.transforms.pickling import made_by
from funcarr.transforms.record import P, record
from funcarr.transforms.reverse import Linearized
from funcarr.transforms.runner import derive


def _over_basis(
    linear: Callable[..., Sequence[Array]], types: Sequence[ArrayType], count: int
) -> tuple[list[list[Array]], Sequence[Array]]:
    """Apply a function to every basis vector of its arguments at once.

    For each of its first `count` results this gives a block for each argument, whose first axes
    are that argument's. The other results do not depend on the arguments, and follow as they are.
    """
    starts = [0, *accumulate(t.size for t in types)]
    size, basis = starts[-1], []
    for t, start in zip(types, starts):
        hot = p.axis_iota((size, t.size), 0) == p.axis_iota((size, t.size), 1) + start
        basis.append(p.reshape_to(p.cast(hot, t.dtype), (size, *t.shape)))
    program, captured, *_ = record("a Jacobian", lambda *xs: list(linear(*xs)), types)
    results, batched = apply_batched(
        program, basis + captured, [True] * len(basis) + [False] * len(captured)
    )
    blocks = [
        [
            p.reshape_to(
                p.take_range(rows, 0, range(start, start + t.size)), t.shape + rows.shape[1:]
            )
            for t, start in zip(types, starts)
        ]
        for rows in ensure_batched(results[:count], batched[:count], [True] * count, size)
    ]
    return blocks, results[count:]


def _forward_program(program: Program, count: int, result_count: int) -> Program:
    types = program.input_types[:count]

    def jacobian(*inputs: Array) -> list[Array]:
        push = lambda *directions: tangents_of(program, inputs, directions, result_count)
        blocks, outputs = _over_basis(push, types, result_count)
        results_first = [
            p.permute(block, [*range(t.ndim, block.ndim), *range(t.ndim)])
            for row in blocks
            for block, t in zip(row, types)
        ]
        return [*results_first, *outputs]

    return build(jacobian, program.input_types)


def _reverse_program(program: Program, count: int, result_count: int) -> Program:
    linearized = Linearized(program, count)

    def jacobian(*inputs: Array) -> list[Array]:
        transposer, outputs = linearized.at(inputs)
        pull = lambda *cotangents: linearized.pull_back(transposer, cotangents)
        blocks, _ = _over_basis(pull, program.output_types[:result_count], count)
        return [block for row in zip(*blocks) for block in row] + outputs

    return build(jacobian, program.input_types)


def _jacobian(name: str, fun: Callable[P, PyTree], options: Options) -> Callable[P, PyTree]:
    is_forward = name == "jacfwd"

    @made_by(name, fun, _jacobian, name, fun, options)
    def differentiated(*args: P.args, **kwargs: P.kwargs) -> PyTree:
        traced = Differentiated.in_arguments(name, fun, options, args, kwargs)
        for type in traced.argument_types if is_forward else traced.result_types:
            if not is_inexact(type.dtype) or (type.dtype.kind == "c" and not options.holomorphic):
                role = "arguments" if is_forward else "results"
                advice = "; for complex ones pass holomorphic=True" * (type.dtype.kind == "c")
                raise error(TypeError, f"`{name}` needs real {role}, not {type}{advice}")
        transform = _forward_program if is_forward else _reverse_program
        runner = derive(transform, traced.program, traced.count, traced.result_count)
        blocks, outputs = cut(runner(traced.inputs), traced.count * traced.result_count)
        jacobian = traced.out_structure.compose(traced.in_structure).unflatten(blocks)
        return (jacobian, traced.rebuild(outputs)[1]) if options.has_aux else jacobian

    return differentiated


def jacfwd(
    fun: Callable[P, PyTree],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[P, PyTree]:
    """The Jacobian by forward mode, which suits more outputs than inputs.

    Its shape is the result's followed by the argument's. The options are those of `grad`.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.jacfwd(lambda x: x * x[0])(np.array([2.0, 3.0]))
    Array([[4., 0.],
           [3., 2.]], dtype=float64)
    """
    return _jacobian("jacfwd", fun, Options(argnums, has_aux, holomorphic))


def jacrev(
    fun: Callable[P, PyTree],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[P, PyTree]:
    """The same as `jacfwd` by reverse mode, which suits more inputs than outputs.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.jacrev(lambda x: x[0] * x)(np.array([2.0, 3.0]))
    Array([[4., 0.],
           [3., 2.]], dtype=float64)
    """
    return _jacobian("jacrev", fun, Options(argnums, has_aux, holomorphic, allow_int))


def hessian(
    fun: Callable[P, PyTree],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[P, PyTree]:
    """The matrix of second derivatives: `jacfwd` of `jacrev`.

    Args:
        fun: A function of pytrees.
        argnums: The position of the argument to differentiate in, or a tuple of positions.
        has_aux: Whether `fun` returns `(result, aux)`, where `aux` is not differentiated.
        holomorphic: Whether to take the complex derivative of a complex function.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 5.0]))
    Array([[10.,  2.],
           [ 2.,  0.]], dtype=float64)
    """
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)
