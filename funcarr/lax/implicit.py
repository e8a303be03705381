"""Solvers whose derivatives come from the equation that they solve, not from their steps."""

from collections.abc import Callable, Sequence
from typing import Any

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.tracer import is_weak
from funcarr.core.tracing import Mode
from funcarr.core.types import FLOAT64, ArrayType, is_inexact
from funcarr.pytree import PyTree
from funcarr.transforms.control import implicit
from funcarr.transforms.control.staging import apply_control, sharing_captures
from funcarr.transforms.derivatives import matching, vjp
from funcarr.transforms.linear_maps import linearize
from funcarr.transforms.record import Recording, as_leaf, record
from funcarr.transforms.runner import flattened
from funcarr.transforms.scope import may_be_differentiated

__all__ = ["custom_linear_solve", "custom_root"]

Function = Callable[[PyTree], PyTree]
Solver = Callable[[Function, PyTree], PyTree]


def record_closure(name: str, function: Callable[..., PyTree], *likes: PyTree) -> Recording:
    """Trace a function at pytrees of arrays like these. All that it closes over is an input."""
    leaves, structure = pytree.flatten(likes)
    types = [x.type for x in leaves]

    def flat(*xs: Array) -> PyTree:
        return function(*structure.unflatten(xs))

    traced = record(name, flat, types, [False] * len(types), Mode.EAGER)
    return traced._replace(program=flattened(traced.program))


def as_floats(tree: PyTree, role: str) -> PyTree:
    """A pytree with its leaves as arrays, and integers as float64."""
    leaves, structure = pytree.flatten(tree)
    arrays = [as_leaf(x, f"{role} holds") for x in leaves]
    return structure.unflatten(x if is_inexact(x.dtype) else p.cast(x, FLOAT64) for x in arrays)


def _like(role: str, tree: PyTree, like: PyTree) -> PyTree:
    leaves, structure = pytree.flatten(like)
    return structure.unflatten(matching(role, tree, structure, [x.type for x in leaves]))


def _pair(returned: PyTree, has_aux: bool, role: str) -> tuple[PyTree, PyTree]:
    if not has_aux:
        return returned, None
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise error(TypeError, f"with has_aux, `{role}` must return a pair, (solution, aux)")
    return returned[0], returned[1]


def _placeholders(structure: pytree.PyTreeDef, types: Sequence[ArrayType]) -> PyTree:
    return structure.unflatten(map(p.zeros, types))


def custom_root(
    f: Function, initial_guess: PyTree, solve: Solver, tangent_solve: Solver, has_aux: bool = False
) -> PyTree:
    """A root of `f`, differentiable in all that `f` closes over by the implicit function theorem.

    Args:
        f: A function from a pytree to one with the same structure and shapes.
        initial_guess: Where `solve` starts. It has no effect on derivatives.
        solve: `solve(f, initial_guess)` gives the root. It is never differentiated.
        tangent_solve: `tangent_solve(g, y)` gives the `x` at which the linear `g(x)` is `y`. For
            a scalar that is `y / g(1.0)`.
        has_aux: `solve` returns `(root, aux)`, and so does this. `aux` has no derivative.

    >>> import funcarr
    >>> from funcarr import lax
    >>> def newton(f, x):
    ...     return lax.fori_loop(0, 20, lambda _, x: x - f(x) / funcarr.grad(f)(x), x)
    >>> def sqrt(a):
    ...     return lax.custom_root(lambda x: x * x - a, 1.0, newton, lambda g, y: y / g(1.0))
    >>> funcarr.grad(sqrt)(4.0)
    Array(0.25, dtype=float64)
    """
    name = "custom_root"
    given, structure = pytree.flatten(initial_guess)
    guess = pytree.flatten(as_floats(initial_guess, "the initial guess"))[0]

    def found() -> tuple[PyTree, PyTree]:
        start = structure.unflatten(x if is_weak(x) else y for x, y in zip(given, guess))
        x, aux = _pair(solve(f, start), has_aux, "solve")
        leaves, returned = pytree.flatten(as_floats(x, "the result of `solve`"))
        types = [g.type._replace(dtype=x.dtype) for g, x in zip(guess, leaves)]
        return structure.unflatten(
            matching("the result of `solve`", returned.unflatten(leaves), structure, types)
        ), aux

    def residual(x: PyTree) -> PyTree:
        return _like("the result of `f`", f(x), x)

    def inverse(x: PyTree, y: PyTree) -> PyTree:
        return _like("the result of `tangent_solve`", tangent_solve(linearize(f, x)[1], y), x)

    if not may_be_differentiated():
        return found() if has_aux else found()[0]
    value = record_closure(name, found)
    x = _placeholders(structure, value.program.output_types[: len(guess)])
    rules = record_closure(name, residual, x), record_closure(name, inverse, x, x)
    programs, captured = sharing_captures([value, *rules])
    params: Any = dict(zip(("program", "residual", "tangent_solve"), programs))
    results = apply_control(implicit.root, captured, **params, shared=len(captured), batch=0)
    pair: PyTree = value.structure.unflatten(results)
    return pair if has_aux else pair[0]


def transposed(function: Function) -> Function:
    """The transpose of a linear function whose result is typed like its argument."""

    def backwards(y: PyTree) -> PyTree:
        leaves, structure = pytree.flatten(as_floats(y, "the argument of a transpose"))
        return vjp(function, _placeholders(structure, [x.type for x in leaves]))[1](y)[0]

    return backwards


def solve_implicitly(
    matvec: Function, b: PyTree, first: Callable[[Function, PyTree], tuple[PyTree, PyTree]],
    solve: Solver, transpose_solve: Solver | None, symmetric: bool,
) -> PyTree:  # fmt: skip
    """`first(matvec, b)`, a solution and auxiliary data. The other solvers are for derivatives."""
    name = "custom_linear_solve"

    def product(x: PyTree) -> PyTree:
        return _like("the result of `matvec`", matvec(x), b)

    def with_aux(y: PyTree) -> PyTree:
        x, aux = first(matvec, y)
        return _like("the result of `solve`", x, b), aux

    def solving(role: str, solver: Solver, operator: Function) -> Recording:
        return record_closure(
            name, lambda y: _like(f"the result of `{role}`", solver(operator, y), b), b
        )

    traced = {"matvec": record_closure(name, product, b)}
    traced |= {
        "program": record_closure(name, with_aux, b),
        "solve": solving("solve", solve, matvec),
    }
    if symmetric:
        back = solving("transpose_solve", transpose_solve, matvec) if transpose_solve else None
        traced |= {"vecmat": traced["matvec"], "transpose_solve": back or traced["solve"]}
    elif transpose_solve:
        traced["vecmat"] = record_closure(name, transposed(product), b)
        traced["transpose_solve"] = solving("transpose_solve", transpose_solve, transposed(product))
    programs, captured = sharing_captures(list(traced.values()))
    params: Any = {"vecmat": None, "transpose_solve": None} | dict(zip(traced, programs))
    operands = [*pytree.flatten(b)[0], *captured]
    results = apply_control(
        implicit.linear_solve, operands, **params, shared=len(captured), batch=0
    )
    return traced["program"].structure.unflatten(results)


def custom_linear_solve(
    matvec: Function, b: PyTree, solve: Solver, transpose_solve: Solver | None = None,
    symmetric: bool = False, has_aux: bool = False,
) -> PyTree:  # fmt: skip
    """The `x` at which `matvec(x)` is `b`. Each of its derivatives is one more solve.

    Args:
        matvec: A linear function from a pytree like `b` to another. What it closes over is
            differentiated.
        b: The right-hand side.
        solve: `solve(matvec, b)` gives the solution. It is never differentiated.
        transpose_solve: The same for the transpose of `matvec`. Reverse mode needs it, unless
            the system is symmetric.
        symmetric: Promises that `matvec` is its own transpose.
        has_aux: The solvers return `(solution, aux)`, and so does this. `aux` has no derivative.

    >>> import funcarr
    >>> from funcarr import lax
    >>> def inverse(a):
    ...     return lax.custom_linear_solve(lambda x: a * x, 1.0, lambda _, b: b / a, symmetric=True)
    >>> funcarr.grad(inverse)(2.0)
    Array(-0.25, dtype=float64)
    """

    def first(operator: Function, y: PyTree) -> tuple[PyTree, PyTree]:
        return _pair(solve(operator, y), has_aux, "solve")

    def plain(solver: Solver, role: str) -> Solver:
        return lambda operator, y: _pair(solver(operator, y), has_aux, role)[0]

    back = plain(transpose_solve, "transpose_solve") if transpose_solve else None
    pair = solve_implicitly(
        matvec, as_floats(b, "`b`"), first, plain(solve, "solve"), back, symmetric
    )
    return pair if has_aux else pair[0]
