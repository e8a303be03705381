"""A nest's body away from its edges.

A stencil, a `roll` or an `eye` asks at each element which of its pieces lie there. Over most of the
nest the answers are the same, so a second body without those tests runs there.
"""

import math
from itertools import pairwise
from typing import NamedTuple

from funcarr.backends.cpu import tuning
from funcarr.backends.cpu.schedule import Schedule
from funcarr.compiler.ir.buffers import Store
from funcarr.compiler.ir.loops import Check, Nest
from funcarr.core.types import BOOL
from funcarr.scalar.affine import Affine, Axis
from funcarr.scalar.expr import FALSE, TRUE, Expr, const, select


class Run(NamedTuple):
    """Positions along an axis. Where they start may depend on the other axes."""

    start: Affine
    length: int


class Interior(NamedTuple):
    """`nest` does what the whole nest does where each axis is within its range.

    That is but for a `band` along the vectors, such as a diagonal.
    """

    nest: Nest
    ranges: dict[Axis, range]
    band: Run | None


def interior(nest: Nest, plan: Schedule) -> Interior | None:
    """None unless the innermost loop is along the vectors, and a second body repays compiling."""
    if not plan.vector or plan.vector != list(plan.loops)[-1]:
        return None
    is_long = plan.loops[plan.vector] >= tuning.FEWEST_INTERIOR_VECTORS * plan.lanes
    if not is_long or math.prod(nest.shape) < tuning.WORTH_AN_INTERIOR:
        return None
    ranges, decided, band = {}, dict[Expr, Expr](), None
    for axis in (Axis(k, n) for k, n in enumerate(nest.shape)):
        tests = {node: run for node in nest.nodes if (run := _passing(node, axis))}
        fixed = {test: _as_range(run) for test, run in tests.items() if not run.start.terms}
        if fixed and 2 * len(stretch := _longest_stretch(axis, fixed)) > axis.extent:
            ranges[axis] = stretch
            decided |= {test: TRUE if stretch[0] in run else FALSE for test, run in fixed.items()}
        if axis == plan.vector and not plan.jammed and (narrow := _in_one_band(axis, tests)):
            band = _covering([tests[test] for test in narrow])
            decided |= dict.fromkeys(narrow, FALSE)
    if not decided:
        return None
    inside = Nest(nest.shape, _folded_actions(nest, decided))
    is_cheaper = inside.cost <= tuning.INTERIOR_COST * nest.cost
    return Interior(inside, ranges, band) if is_cheaper else None


def _passing(node: Expr, axis: Axis) -> Run | None:
    """For a test that `Affine.within` made, the positions along this axis that pass it."""
    if node.op != "lt" or [x.op for x in node.args] != ["index", "const"]:
        return None
    position, length = node.args[0], int(node.args[1].attr)
    step = position.attr.terms.get(axis, 0)
    if position.args or position.dtype.kind != "u" or abs(step) != 1:
        return None
    rest = position.attr + Affine(0, {axis: -step})
    return Run(rest * -1 if step > 0 else rest + (1 - length), length)


def _as_range(run: Run) -> range:
    return range(run.start.offset, run.start.offset + run.length)


def _longest_stretch(axis: Axis, tests: dict[Expr, range]) -> range:
    """In which no test changes."""
    ends = {end for run in tests.values() for end in (run.start, run.stop) if 0 < end < axis.extent}
    return max((range(*pair) for pair in pairwise([0, *sorted(ends), axis.extent])), key=len)


def _covering(runs: list[Run]) -> Run:
    """Of runs that move together."""
    start, stop = min(x.start.offset for x in runs), max(_as_range(x).stop for x in runs)
    return Run(Affine(start, runs[0].start.terms), stop - start)


def _in_one_band(axis: Axis, tests: dict[Expr, Run]) -> list[Expr]:
    """Tests that pass only in one narrow run, which moves from row to row."""
    found: dict[Expr, Run] = {}
    for test, run in tests.items():
        runs = [*found.values(), run]
        moves_along = run.start.terms and run.start.terms == runs[0].start.terms
        if moves_along and 4 * _covering(runs).length <= axis.extent:
            found[test] = run
    return list(found)


def _folded_actions(nest: Nest, decided: dict[Expr, Expr]) -> list[Store | Check]:
    new = dict(decided)
    for node in nest.nodes:
        if node not in new:
            new[node] = _folded(node, tuple([new[x] for x in node.args]))
    return [
        a._replace(value=new[a.value])
        if isinstance(a, Store)
        else Check(new[a.failed], new[a.detail], a.failure)
        for a in nest.actions
    ]


def _folded(node: Expr, args: tuple[Expr, ...]) -> Expr:
    if args == node.args or node.op == "index":
        return node
    if node.op == "load":  # its index goes on naming the expressions that it had
        count = len(node.attr.data)
        guard = [x for x in args[count:] if x is not TRUE]
        if FALSE in guard:
            return const(0, node.dtype)
        args = (*node.args[:count], *guard)
    elif node.op == "select":
        return select(*args)
    elif node.op == "and" and node.dtype == BOOL:
        return args[0] & args[1]
    elif node.op == "cast" and node.args[0].dtype == BOOL and args[0].op == "const":
        return const(args[0].attr, node.dtype)
    return Expr(node.op, node.dtype, args, node.attr)
