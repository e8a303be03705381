"""Primitives that run a solver, and take their derivatives from elsewhere than its steps.

Each program among their parameters takes some arrays of its own, and then the `shared` last
operands: all that any of them closes over.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Unpack

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.interpret import interpret
from funcarr.core.primitive import Flags, Primitive, Sample, sample
from funcarr.core.program import Program
from funcarr.primitives.kinds import ControlFields
from funcarr.primitives.masks import Cotangent, Cotangents, Mask
from funcarr.primitives.rules import Tangents, batch_size
from funcarr.transforms.batch import all_batched, ensure_batched
from funcarr.transforms.calls import calling
from funcarr.transforms.control.staging import sample_program
from funcarr.transforms.cotangents import materialized
from funcarr.transforms.flags import cut, present
from funcarr.transforms.guard import guarded
from funcarr.transforms.jvp import Dual, as_inside_derivative, push_forward
from funcarr.transforms.transpose import are_linear


def _solver(name: str, **rules: Unpack[ControlFields]) -> Primitive[list[Array]]:
    """Declare one. `batch` counts the leading axes along which its problems are independent."""

    def changed(
        params: dict[str, object], change: Callable[[Program], Program]
    ) -> dict[str, object]:
        return {k: change(v) if isinstance(v, Program) else v for k, v in params.items()}

    def batch(
        operands: Sequence[Array], batched: list[bool], shared: int, batch: int, **params: object
    ) -> tuple[list[Array], Flags]:
        size, (own, common) = batch_size(operands, batched), cut(batched, len(batched) - shared)

        def mapped(program: Program) -> Program:
            return all_batched(program, size, (*[True] * (len(program.inputs) - shared), *common))

        operands = ensure_batched(operands, batched, [*[True] * len(own), *common], size)
        results = primitive(*operands, **changed(params, mapped), shared=shared, batch=batch + 1)
        return results, (True,) * len(results)

    def guard(active: Array, *operands: Array, shared: int, **params: object) -> list[Array]:
        return primitive(*operands, active, **changed(params, guarded), shared=shared + 1)

    rules |= {"batch": batch, "guard": guard}
    primitive = calling(name, **rules)
    return primitive


def _drift(
    function: Program, x: Sequence[Array], closure: Sequence[Array], moves: Tangents
) -> Tangents:
    """The tangents of a function at a fixed `x`, as what it closes over moves."""
    duals = [*(Dual(v, None) for v in x), *map(Dual, closure, moves)]
    return [y.tangent for y in push_forward(function, duals)]


def _root_jvp(
    operands: Sequence[Array], tangents: Tangents, **params: Any
) -> tuple[list[Array], Tangents]:
    residual = as_inside_derivative(params["residual"], present(tangents))
    results = root(*operands, **params | {"residual": residual})
    x, aux = cut(results, len(params["residual"].outputs))
    drift = _drift(params["residual"], x, operands, tangents)
    if not any(present(drift)):
        return results, [None] * len(results)
    types = params["residual"].output_types
    wanted = [p.zeros(type) if t is None else -t for t, type in zip(drift, types)]
    slopes = interpret(params["tangent_solve"], [*x, *wanted, *operands])
    return results, [*slopes, *[None] * len(aux)]


def _root_samples(rng: np.random.Generator) -> list[Sample]:
    a = rng.uniform(1, 2, 9)
    programs = {
        "program": sample_program(lambda a: [p.sqrt(a)], a),
        "residual": sample_program(lambda x, a: [x * x - a], a, a),
        "tangent_solve": sample_program(lambda x, y, a: [y / (x + x)], a, a, a),
    }
    return [sample(a, **programs, shared=1, batch=0)]


root = _solver("root", joint_jvp=_root_jvp, samples=_root_samples)
"""The `x` at which `residual(x)` is zero, and then auxiliary results, as `program()` finds them.

`tangent_solve(x, y)` applies the inverse of the residual's Jacobian at `x` to `y`.
"""


def _solve_jvp(
    operands: Sequence[Array], tangents: Tangents, **params: Any
) -> tuple[list[Array], Tangents]:
    count = len(params["matvec"].outputs)
    matvec = as_inside_derivative(params["matvec"], present(tangents[count:]))
    results = linear_solve(*operands, **params | {"matvec": matvec})
    (x, aux), closure = cut(results, count), operands[count:]
    drift = _drift(params["matvec"], x, closure, tangents[count:])
    if not any(present([*tangents[:count], *drift])):
        return results, [None] * len(results)
    wanted = []
    for b, t, moved in zip(operands, tangents, drift):
        if moved is not None:
            t = -moved if t is None else t - moved
        wanted.append(p.zeros(b.type) if t is None else t)
    slopes = linear_solve(*wanted, *closure, **params | {"program": params["solve"]})
    return results, [*slopes, *[None] * len(aux)]


def _solve_transpose(cts: Sequence[Cotangent | None], *operands: Any, **params: Any) -> Cotangents:
    types, batch = params["matvec"].output_types, params["batch"]
    cts, closure = cts[: len(types)], operands[len(types) :]
    if any(are_linear(closure)):
        raise error(ValueError, "a linear solve is linear only in its right-hand side")
    if (back := params["transpose_solve"]) is None:
        raise error(
            TypeError,
            "reverse mode through `custom_linear_solve` needs `transpose_solve` or symmetric=True",
        )
    swapped = {"matvec": params["vecmat"], "vecmat": params["matvec"]}
    swapped |= {"program": back, "solve": back, "transpose_solve": params["solve"]}
    found = linear_solve(*map(materialized, cts, types), *closure, **params | swapped)
    return [*masked_like(found, [ct for ct in cts if ct], batch), *[None] * len(closure)]


def masked_like(values: Sequence[Array], cts: Sequence[Cotangent], batch: int) -> list[Cotangent]:
    """A system adds nothing if no part of its solution counts."""
    if not cts or not all(ct.mask for ct in cts):
        return list(map(Cotangent, values))
    parts = (p.reduce_sum(ct.flags(), axes=tuple(range(batch, ct.value.ndim))) for ct in cts)
    used = functools.reduce(operator.or_, parts)
    flags = [p.reshape_to(used, used.shape + (1,) * (x.ndim - batch)) for x in values]
    return [Cotangent(x, Mask(mask), clean=False) for x, mask in zip(values, flags)]


def _solve_samples(rng: np.random.Generator) -> list[Sample]:
    b, a = rng.uniform(1, 2, (2, 9))
    times, over = (sample_program(f, b, a) for f in (lambda x, a: [a * x], lambda b, a: [b / a]))
    solvers = dict.fromkeys(["program", "solve", "transpose_solve"], over)
    return [sample(b, a, matvec=times, vecmat=times, **solvers, shared=1, batch=0)]


linear_solve = _solver(
    "linear_solve", joint_jvp=_solve_jvp, transpose=_solve_transpose, samples=_solve_samples
)
"""The `x` at which `matvec(x)` is `b`, and then auxiliary results, as `program(b)` finds them.

Tangents go through `solve`, and cotangents through `transpose_solve`, which inverts `vecmat`.
"""
