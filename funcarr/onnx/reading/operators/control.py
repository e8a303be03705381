"""Branches and loops."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from funcarr import lax
from funcarr import numpy as fnp
from funcarr.core.array import Array, from_numpy
from funcarr.core.tracer import Tracer
from funcarr.onnx.reading.graphs import Body
from funcarr.onnx.reading.importer import Importer

__all__ = ["IMPORTERS"]

_Step: TypeAlias = Callable[..., list[Array]]

_TRUE = from_numpy(True)
_LONGEST_SCAN = 2**31 - 2  # exporters write "no limit" as the largest integer


class _MayStopEarly(Exception):
    """A loop's condition is not always true, so it is no scan."""


def _is_known_true(x: Array) -> bool:
    return not isinstance(x, Tracer) and bool(x)


def _if(condition: Array, *, then_branch: Body, else_branch: Body) -> Any:
    if isinstance(condition, Tracer):
        return lax.cond(condition, lambda: then_branch(), lambda: else_branch())
    return then_branch() if condition else else_branch()


def _as_scan(body: _Step, count: int, carry: list[Array]) -> list[Array]:
    def step(state: list[Array], _: None) -> tuple[list[Array], list[Array]]:
        going, *results = body(state[0], _TRUE, *state[1:])
        if not _is_known_true(going):
            raise _MayStopEarly
        return [state[0] + 1, *results[: len(carry)]], results[len(carry) :]

    state, rows = lax.scan(step, [from_numpy(0), *carry], length=count)
    return [*state[1:], *rows]


def _as_while(
    body: Body, limit: Array | None, going: Array, carry: list[Array], has_condition: bool
) -> list[Array]:
    def step(state: list[Array]) -> list[Array]:
        following, *carry = body(*state)
        return [state[0] + 1, following.reshape(()) if has_condition else _TRUE, *carry]

    def goes_on(state: list[Array]) -> Array:
        return state[1] if limit is None else state[1] & (state[0] < limit)

    return list(lax.while_loop(goes_on, step, [from_numpy(0), going.reshape(()), *carry])[2:])


def _unrolled(
    body: Body, limit: Array | None, going: Array, carry: list[Array], has_condition: bool
) -> list[Array]:
    rows: list[list[Array]] = [[] for _ in body.graph.outputs[1 + len(carry) :]]
    for number in itertools.count() if limit is None else range(limit.item()):
        if has_condition and not going:
            break
        going, *results = body(from_numpy(number), going, *carry)
        carry = results[: len(carry)]
        for stack, row in zip(rows, results[len(carry) :]):
            stack.append(row)
    if rows and not rows[0]:
        return _as_scan(_always(body), 0, carry)
    return [*carry, *map(fnp.stack, rows)]


def _always(body: Body) -> _Step:
    """The body, with a condition that is always true."""
    return lambda *inputs: [_TRUE, *body(*inputs)[1:]]


def _loop(
    limit: Array | None = None, going: Array | None = None, *initial: Array, body: Body
) -> list[Array]:
    """A `scan` if it can be, else a `while_loop`, else a Python loop, where shapes may change."""
    # ONNX ignores the body's condition if the node has no first one.
    has_condition, carry = going is not None, list(initial)
    going = _TRUE if going is None else going
    count = math.inf if limit is None or isinstance(limit, Tracer) else limit.item()
    try:
        if count <= _LONGEST_SCAN and _is_known_true(going):
            try:
                step = body.__call__ if has_condition else _always(body)
                return _as_scan(step, max(int(count), 0), carry)
            except _MayStopEarly:
                pass
        if len(body.graph.outputs) == 1 + len(carry):
            return _as_while(body, limit, going, carry, has_condition)
    except TypeError:  # a carry changes its shape, or a shape depends on the step
        pass
    return _unrolled(body, limit, going, carry, has_condition)


def _scan(
    *operands: Array, body: Body, num_scan_inputs: int, scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (), scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Array]:  # fmt: skip
    carries = len(operands) - num_scan_inputs
    reverse = bool(scan_input_directions) and all(scan_input_directions)

    def step(carry: list[Array], rows: list[Array]) -> tuple[list[Array], list[Array]]:
        results = body(*carry, *rows)
        return results[:carries], results[carries:]

    def directed(x: Array, backwards: int) -> Array:
        return x if bool(backwards) == reverse else x[::-1]

    zeros = itertools.repeat(0)
    given = zip(operands[carries:], scan_input_axes or zeros, scan_input_directions or zeros)
    sliced = [directed(fnp.moveaxis(x, axis, 0), backwards) for x, axis, backwards in given]
    carry, stacks = lax.scan(step, list(operands[:carries]), sliced, reverse=reverse)
    wanted = zip(stacks, scan_output_axes or zeros, scan_output_directions or zeros)
    stacks = [fnp.moveaxis(directed(y, backwards), 0, axis) for y, axis, backwards in wanted]
    return [*carry, *stacks]


IMPORTERS: dict[str, Importer] = {"If": _if, "Loop": _loop, "Scan": _scan}
