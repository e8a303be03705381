"""`jvp`, `vjp`, `grad` and `value_and_grad`."""

from collections.abc import Callable, Sequence

import numpy as np

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.interpret import build
from funcarr.core.modes import state
from funcarr.core.program import Program
from funcarr.core.tracer import Tracer, is_weak
from funcarr.core.types import ArrayType, is_inexact
from funcarr.eager.borrowing import Loans
from funcarr.eager.precision import NARROWER
from funcarr.pytree import PyTree
from funcarr.transforms.differentiated import Differentiated, Options
from funcarr.transforms.flags import cut
from funcarr.transforms.jvp import Dual, push_forward
from funcarr.transforms.kinks import with_penalties
from funcarr.transforms.known import agree, values_of, with_decisions_shown, with_known_values
from funcarr.transforms.pickling import made_by
from funcarr.transforms.record import P, as_leaf
from funcarr.transforms.reverse import Linearized, reverse_passes
from funcarr.transforms.runner import Runner, derive
from funcarr.transforms.segments import route_of


def jvp(
    fun: Callable[..., PyTree],
    primals: Sequence[PyTree],
    tangents: Sequence[PyTree],
    has_aux: bool = False,
) -> tuple[PyTree, ...]:
    """`fun(*primals)` and its derivative in the direction of `tangents`, by forward mode.

    Args:
        fun: A function of pytrees.
        primals: A tuple or list of its arguments.
        tangents: The direction, with the structure, shapes and dtypes of `primals`.
        has_aux: Whether `fun` returns `(result, aux)`, and `aux` comes back third.

    >>> import funcarr
    >>> funcarr.jvp(lambda x: x * x, (3.0,), (1.0,))
    (Array(9., dtype=float64), Array(6., dtype=float64))
    """
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise error(
            TypeError, "`jvp` takes its primals and tangents as tuples, one for each argument"
        )
    traced = Differentiated("jvp", lambda args: fun(*args), tuple(primals), has_aux)
    directions = matching("tangents", tuple(tangents), traced.in_structure, traced.argument_types)
    _require_integers_at_rest(pytree.flatten(tuple(tangents))[0], traced.argument_types)
    runner = derive(_tangents_program, traced.program, traced.count, traced.result_count)
    slopes, outputs = cut(runner([*directions, *traced.inputs]), traced.result_count)
    result, *aux = traced.rebuild(outputs)
    return result, traced.out_structure.unflatten(slopes), *aux


def _require_integers_at_rest(tangents: Sequence[ArrayLike], types: Sequence[ArrayType]) -> None:
    """An integer has no derivative, so any tangent but zero would be lost."""
    for t, type in zip(tangents, types):
        if is_inexact(type.dtype):
            continue
        moves = (t.weak or is_inexact(t.dtype)) if isinstance(t, Tracer) else np.asarray(t).any()
        if moves:
            raise error(
                TypeError,
                f"`jvp` cannot move a primal of type {type}, so its tangent must be zero. "
                "Write 1.0 for 1, or use `x.astype(float)`.",
            )


def matching(
    name: str, tree: PyTree, structure: pytree.PyTreeDef, types: Sequence[ArrayType]
) -> list[Array]:
    """The leaves of tangents or cotangents, which must be typed like the values they go with."""
    leaves, given = pytree.flatten(tree)
    if given != structure:
        raise error(TypeError, f"{name} must have the structure {structure}, not {given}")
    arrays = []
    for k, (leaf, type) in enumerate(zip(leaves, types)):
        x = as_leaf(leaf, f"{name} holds")
        x = as_array(leaf) if state.narrows and type.dtype in NARROWER else x
        adapts = is_weak(leaf) and (x.dtype.kind != "c" or type.dtype.kind == "c")
        x = p.cast(x, type.dtype) if adapts or not is_inexact(type.dtype) else x
        if x.type != type:
            path = name + pytree.leaf_paths(structure, "")[k]
            kind = TypeError if x.shape == type.shape else ValueError
            raise error(kind, f"{path} must be {type} like the value it goes with, not {x.type}")
        arrays.append(x)
    return arrays


def tangents_of(
    program: Program, inputs: Sequence[Array], directions: Sequence[Array], result_count: int
) -> list[Array]:
    """The tangents of the first outputs, and then all outputs, as the first inputs move."""
    moving = [t if is_inexact(t.dtype) else None for t in directions]
    duals = push_forward(
        with_penalties(program, len(directions)), map(Dual, inputs, moving + [None] * len(inputs))
    )
    slopes = [p.zeros(y.type) if t is None else t for y, t in duals[:result_count]]
    return slopes + [y for y, _ in duals]


def _tangents_program(program: Program, count: int, result_count: int) -> Program:
    types = program.input_types
    return build(
        lambda *xs: tangents_of(program, xs[count:], xs[:count], result_count),
        types[:count] + types,
    )


class Pullback:
    """A function of a cotangent. As a pytree of what it saved, it can go in and out of `jit`."""

    def __init__(
        self,
        saved: Sequence[Array],
        backward: Runner,
        takes: pytree.PyTreeDef,
        gives: pytree.PyTreeDef,
    ) -> None:
        self.saved, self.static = saved, (backward, takes, gives)

    def __call__(self, cotangent: PyTree) -> PyTree:
        backward, takes, gives = self.static
        kept, types = cut(backward.program.input_types, len(self.saved))
        saved = [as_leaf(x, "a pullback holds") for x in self.saved]
        if [x.type for x in saved] != list(kept):
            raise error(ValueError, "this pullback's saved values were batched; call it in `vmap`")
        return gives.unflatten(backward([*saved, *matching("cotangent", cotangent, takes, types)]))


pytree.register_node(
    Pullback, lambda x: (x.saved, x.static), lambda static, saved: Pullback(saved, *static)
)


def vjp(fun: Callable[..., PyTree], *primals: PyTree, has_aux: bool = False) -> tuple[PyTree, ...]:
    """`fun(*primals)`, and a function from its cotangent to a tuple of those of the primals.

    Args:
        fun: A function of pytrees.
        *primals: Its arguments, all of which are differentiated.
        has_aux: Whether `fun` returns `(result, aux)`, and `aux` comes back third.

    >>> import funcarr
    >>> y, pullback = funcarr.vjp(lambda a, b: a * b, 2.0, 5.0)
    >>> pullback(1.0)
    (Array(5., dtype=float64), Array(2., dtype=float64))
    """
    traced = Differentiated("vjp", lambda args: fun(*args), primals, has_aux, is_kept=True)
    forward, backward = derive(reverse_passes, traced.program, traced.count, traced.result_count)
    outputs, saved = cut(forward(traced.inputs), len(traced.program.outputs))
    result, *aux = traced.rebuild(outputs)
    backward = backward.beside(forward)
    return result, Pullback(saved, backward, traced.out_structure, traced.in_structure), *aux


def _gradient_program(program: Program, count: int, keeps_value: bool) -> Program:
    linearized = Linearized(program, count)

    def gradient(*inputs: Array) -> list[Array]:
        transposer, (value, *aux) = linearized.at(inputs)
        seed = p.like(1, value)
        return [*linearized.pull_back(transposer, [seed]), value if keeps_value else seed, *aux]

    return build(gradient, program.input_types)


def _gradient_with_known_values(traced: Differentiated, keeps_value: bool) -> list[Array]:
    """For a function some of whose values Python or a check has seen."""
    trace = traced.trace

    def gradient(program: Program) -> Runner:
        return derive(_gradient_program, program, traced.count, keeps_value)

    if trace.origins.watcher:
        return gradient(traced.program)(traced.inputs)
    if route := route_of(trace, traced.program, traced.count):
        return route.gradient(trace, traced.program, traced.count)
    program, known, decisions = with_decisions_shown(traced.program, tuple(trace.known.values))
    is_checked = not program.has_effect  # or a second run would repeat it
    if is_checked:
        outputs = gradient(program)(traced.inputs + values_of(trace, known))
        count = len(outputs) - len(decisions)
        if agree(trace, decisions, outputs[count:]):
            return outputs[:count]
    # Native code has rounded the other way, so this once the gradient follows Python on NumPy.
    program, known = with_known_values(traced.program, tuple(trace.known.values))
    runner = gradient(program)
    inputs = traced.inputs + values_of(trace, known)
    return (
        runner.on_numpy(inputs)
        if is_checked and all(x.is_plain for x in inputs)
        else runner(inputs)
    )


def _gradient(name: str, fun: Callable[P, PyTree], options: Options) -> Callable[P, PyTree]:
    keeps_value, has_aux = name == "value_and_grad", options.has_aux

    @made_by(name, fun, _gradient, name, fun, options)
    def differentiated(*args: P.args, **kwargs: P.kwargs) -> PyTree:
        loans = Loans() if state.trace is None else None
        try:
            traced = Differentiated.in_arguments(name, fun, options, args, kwargs, loans)
            traced.require_scalar_result(options.holomorphic)
            if loans and traced.trace.known.values:
                outputs = _gradient_with_known_values(traced, keeps_value)
            else:
                runner = derive(_gradient_program, traced.program, traced.count, keeps_value)
                outputs = runner(traced.inputs)
        finally:
            if loans:
                loans.give_back()
        outputs = loans.detached(outputs) if loans else outputs
        gradients = traced.in_structure.unflatten(outputs[: traced.count])
        if not (keeps_value or has_aux):
            return gradients
        value, *aux = traced.rebuild(outputs[traced.count :])
        if keeps_value:
            return (value, *aux) if has_aux else value, gradients
        return gradients, *aux

    return differentiated


def grad(
    fun: Callable[P, PyTree],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[P, PyTree]:
    """The gradient of a function that returns a scalar, by reverse mode.

    Outside `jit`, the function may use Python's `if` and `while` on values.

    Args:
        fun: Its arguments may be pytrees. Each gradient has the structure of its argument.
        argnums: Which positional argument to differentiate. Several give a tuple of gradients.
        has_aux: `fun` returns `(scalar, aux)`, and the new function returns `(gradient, aux)`.
        holomorphic: Promises that `fun` is holomorphic, which allows a complex result.
        allow_int: Give zeros for integers and booleans among the arguments, instead of an error.

    >>> import funcarr
    >>> funcarr.grad(lambda x: x**3 if x > 0 else -x)(2.0)
    Array(12., dtype=float64)
    """
    return _gradient("grad", fun, Options(argnums, has_aux, holomorphic, allow_int))


def value_and_grad(
    fun: Callable[P, PyTree],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[P, tuple[PyTree, PyTree]]:
    """Like `grad`, giving `(value, gradient)`, or `((value, aux), gradient)` with `has_aux`.

    Args:
        fun: A function that returns a real scalar.
        argnums: The position of the argument to differentiate in, or a tuple of positions.
        has_aux: Whether `fun` returns `(result, aux)`, where `aux` is not differentiated.
        holomorphic: Whether to take the complex derivative of a complex function.
        allow_int: Whether an argument may hold integers.

    >>> import funcarr
    >>> funcarr.value_and_grad(lambda x: x * x)(3.0)
    (Array(9., dtype=float64), Array(6., dtype=float64))
    """
    return _gradient("value_and_grad", fun, Options(argnums, has_aux, holomorphic, allow_int))
