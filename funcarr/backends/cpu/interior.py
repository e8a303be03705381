"""A nest's body away from its edges.

A stencil, a `roll` or a `pad` asks at each element which of its pieces lie there. Over most of the
nest the answers are the same, so a second body without those tests runs there.
"""

import math
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from funcarr.backends.cpu import tuning
from funcarr.backends.cpu.schedule import Schedule
from funcarr.compiler.ir.buffers import Store
from funcarr.compiler.ir.loops import Check, Nest
from funcarr.core.types import BOOL
from funcarr.scalar.affine import Axis
from funcarr.scalar.expr import FALSE, TRUE, Expr, const, select


class Interior(NamedTuple):
    """Where each axis is within its range, `nest` does what the whole nest does."""

    nest: Nest
    ranges: dict[Axis, range]


def interior(nest: Nest, plan: Schedule) -> Interior | None:
    """None unless the innermost loop is along the vectors, and a second body repays compiling."""
    if not plan.vector or plan.vector != list(plan.loops)[-1]:
        return None
    is_long = plan.loops[plan.vector] >= tuning.FEWEST_INTERIOR_VECTORS * plan.lanes
    if not is_long or math.prod(nest.shape) < tuning.WORTH_AN_INTERIOR:
        return None
    tests: defaultdict[Axis, dict[Expr, range]] = defaultdict(dict)
    for node in nest.nodes:
        if found := _holds_in(node):
            tests[found[0]][node] = found[1]
    ranges = {axis: _longest_stretch(axis, own) for axis, own in tests.items()}
    ranges = {axis: run for axis, run in ranges.items() if 2 * len(run) > axis.extent}
    decided = {
        test: TRUE if run[0] in holds else FALSE
        for axis, run in ranges.items()
        for test, holds in tests[axis].items()
    }
    if not decided:
        return None
    inside = Nest(nest.shape, _folded_actions(nest, decided))
    return Interior(inside, ranges) if inside.cost <= tuning.INTERIOR_COST * nest.cost else None


def _holds_in(node: Expr) -> tuple[Axis, range] | None:
    """For a test that `Affine.within` made of one axis, the positions that pass it."""
    if node.op != "lt" or [x.op for x in node.args] != ["index", "const"]:
        return None
    (index, count), is_unsigned = (x.attr for x in node.args), node.args[0].dtype.kind == "u"
    (axis, step), *others = index.terms.items()
    if others or not is_unsigned or not isinstance(axis, Axis) or abs(step) != 1:
        return None
    first = -index.offset if step > 0 else index.offset - int(count) + 1
    return axis, range(max(first, 0), min(first + int(count), axis.extent))


def _longest_stretch(axis: Axis, tests: dict[Expr, range]) -> range:
    """In which no test changes."""
    ends = {0, axis.extent, *(end for run in tests.values() for end in (run.start, run.stop))}
    return max((range(*pair) for pair in pairwise(sorted(ends))), key=len)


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
    return Expr(node.op, node.dtype, args, node.attr)
