"""Calls, branches and loops. JAX has differentiated already, so custom rules are plain calls."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.core import JaxprEqn

from funcarr import primitives as p
from funcarr.core.array import Array, scalar
from funcarr.core.interpret import build, interpret
from funcarr.core.types import INT64
from funcarr.jax.translation import AnyJaxpr, applied, program_of, rule
from funcarr.jax.values import Unsupported
from funcarr.transforms.control.cond import cond
from funcarr.transforms.control.scan import apply_scan
from funcarr.transforms.control.while_loop import tested_loop, while_loop
from funcarr.transforms.flags import cut


def is_sharded(params: dict[str, Any]) -> bool:
    """Whether a `jit` has been told where or how its arrays are to lie."""
    shardings = *params["in_shardings"], *params["out_shardings"]
    layouts = *params["in_layouts"], *params["out_layouts"]
    is_placed = any(isinstance(x, jax.sharding.Sharding) for x in shardings)
    return is_placed or any(x is not None for x in layouts) or not params["ctx_mesh"].empty


@rule("jit")
def _jit(equation: JaxprEqn, *operands: Array, jaxpr: AnyJaxpr, **_: object) -> list[Array]:
    if is_sharded(equation.params):
        raise Unsupported("`jit` is sharded")
    return applied(jaxpr, operands)


@rule("closed_call", "composite", "custom_jvp_call", "custom_vjp_call", "eval_jaxpr")
@rule("remat2", "xla_metadata_call")
def _call(equation: JaxprEqn, *operands: Array, **params: Any) -> list[Array]:
    return applied(params["call_jaxpr" if "call_jaxpr" in params else "jaxpr"], operands)


def _for_the_cpu(platforms: Sequence[Sequence[str] | None]) -> int:
    """None stands for all the platforms that are not named, and comes last."""
    return next(k for k, names in enumerate(platforms) if names is None or "cpu" in names)


@rule("platform_index")
def _platform(_: JaxprEqn, platforms: Sequence[Sequence[str] | None]) -> Array:
    return scalar(_for_the_cpu(platforms), INT64)


@rule("cond")
def _cond(
    _: JaxprEqn,
    index: Array,
    *operands: Array,
    branches: Sequence[AnyJaxpr],
    branches_platforms: Sequence[Sequence[str] | None] | None = None,
) -> list[Array]:
    if branches_platforms:  # the other branches may hold what only their platforms can run
        return applied(branches[_for_the_cpu(branches_platforms)], operands)
    return cond(p.cast(index, INT64), *operands, branches=tuple(map(program_of, branches)))


@rule("scan")
def _scan(
    _: JaxprEqn, *operands: Array, jaxpr: AnyJaxpr, length: int, reverse: bool, **params: Any
) -> list[Array]:
    if "ft_in" in params:  # since JAX 0.11
        counts = list(map(len, params["ft_in"].unpack()))[:2]
    else:
        counts = [params["num_consts"], params["num_carry"]]
    body = program_of(jaxpr)
    body = body.with_inputs(body.inputs[counts[0] :] + body.inputs[: counts[0]])
    constants, carry, sliced = cut(operands, *counts)
    return apply_scan(body, carry, sliced, constants, length=length, reverse=bool(reverse))


@rule("while")
def _while(
    _: JaxprEqn,
    *operands: Array,
    cond_jaxpr: AnyJaxpr,
    body_jaxpr: AnyJaxpr,
    cond_nconsts: int,
    body_nconsts: int,
) -> list[Array]:
    for_test, for_step, carry = cut(operands, cond_nconsts, body_nconsts)
    test, step = program_of(cond_jaxpr), program_of(body_jaxpr)
    test = test.with_inputs(test.inputs[cond_nconsts:] + test.inputs[:cond_nconsts])
    step = step.with_inputs(step.inputs[body_nconsts:] + step.inputs[:body_nconsts])
    if not test.output_types[0].shape:
        return interpret(tested_loop(step, test), [*carry, *for_step, *for_test])

    # After `vmap` the condition is an array, and the entries that have finished stay as they are.
    def body(going: Array, *inputs: Array) -> list[Array]:
        old, own, others = cut(inputs, len(carry), body_nconsts)
        pairs = zip(interpret(step, [*old, *own]), old)
        along = range(going.ndim)
        new = [
            y if y is x else p.select(p.broadcast_along(going, x.shape, along), y, x)
            for y, x in pairs
        ]
        return [*interpret(test, [*new, *others]), *new]

    first = [*interpret(test, [*carry, *for_test]), *carry, *for_step, *for_test]
    return while_loop(*first, body=build(body, [x.type for x in first]))[1:]
