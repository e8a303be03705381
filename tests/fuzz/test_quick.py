"""The quick run of random programs, and proof that it catches bugs planted in each pass."""

import collections
import faulthandler
import os
import signal
import traceback

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from funcarr import jit
from funcarr.backends.cpu import emit, nests
from funcarr.backends.llvm import interleaving
from funcarr.compiler.lowering import elements, fourier, indexing, step
from funcarr.compiler.passes import (
    alternate,
    cuts,
    fuse,
    grouping,
    memory,
    tile,
)
from funcarr.primitives import arithmetic
from funcarr.transforms.control import saving, scan
from tests.fuzz import coverage
from tests.fuzz.__main__ import shrunk
from tests.fuzz.cases import GENERATORS, MEMORY, PLACEMENTS, TRANSFORMS, Case, from_seed
from tests.fuzz.generators import DTYPES
from tests.fuzz.oracles import check

QUICK = list(map(from_seed, range(400)))


@pytest.mark.parametrize("part", range(8))
def test_seeded_programs(part):
    for case in QUICK[part::8]:
        print(case)
        check(case)


def _steps(generator):
    names = sorted({f.__name__ for f in generator.STEPS + generator.CONTROL})
    return st.lists(st.tuples(st.sampled_from(names), st.integers(0, 99)), min_size=1, max_size=3)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.builds(
        Case,
        family=st.just("exact"),
        steps=_steps(GENERATORS["exact"]).map(tuple),
        transforms=st.lists(st.sampled_from(PLACEMENTS), max_size=2).map(tuple),
        extents=st.tuples(*[st.integers(0, 70)] * 3),
        dtype=st.sampled_from(DTYPES),
        memory=st.sampled_from(MEMORY),
        lowered=st.booleans(),
        oracle=st.sampled_from(["native", "donated"]),
        largest=st.just(5000),
        seed=st.integers(0, 99),
    )
)
def test_programs_of_any_small_size(case):
    check(case)


def test_a_failure_shrinks_to_its_cause():
    case = Case("exact", (("unary", 0), ("window", 1), ("sliced", 2)), ("vmap",), (257, 9, 31))
    small = shrunk(case, lambda c: ("window", 1) in c.steps and c.extents[0] > 2)
    assert (small.steps, small.transforms) == ((("window", 1),), ())


def test_what_a_run_has_not_reached_is_a_gap():
    check(Case("declared", (("exp", 0),)), reached := collections.Counter())
    assert ("primitive", "exp") not in coverage.gaps(reached)
    assert ("primitive", "log") in coverage.gaps(reached)


def _copying_in_turn(_):
    def replace_contents(block, buffers, values):
        for buffer, value in zip(buffers, values):
            block.copy(value, buffer)

    return replace_contents


def _one_lane_more(real):
    def lanes(self, axis, position, extent, active):
        return real(self, axis, position, extent, min(active + 1, self.plan.lanes))

    return lanes


def _ignoring_other_uses(real):
    def overwritable(self, x, *rest):
        uses, x.uses = x.uses, 1
        buffer, x.uses = real(self, x, *rest), uses
        return buffer

    return overwritable


def _ignoring_offsets(_):
    def divided_axis(access, variable):
        found = [k for k, entry in enumerate(access.index) if variable in entry.terms]
        fits = len(found) == 1 and access.buffer.shape[found[0]] == variable.extent
        return found[0] if fits else None

    return divided_axis


def _without_clearing(real):
    return lambda tiles, buffer, clearing: real(tiles, buffer, [])


def _without_short_block(real):
    return lambda f, t, chunk: (b for b in real(f, t, chunk) if b.size == t.block)


def _with_last_stack_reversed(real):
    def with_products_after_loop(scan, *arguments, **params):
        def wrong(*operands, **loop):
            *others, stack = scan(*operands, **loop)
            return [*others, stack[::-1]]

        return real(wrong, *arguments, **params)

    return with_products_after_loop


def _by_first_member(_):
    return lambda groups: sorted(groups, key=lambda group: min(group.members))


def _without_last_copy(real):
    def swap(loop, *rest):
        after = loop.after[:]
        real(loop, *rest)
        loop.after[:] = after

    return swap


def _in_rising_order(real):
    return lambda f, place: (real(f, place)[0], range(place.lanes))


def _freeing_early(real):
    return lambda spans: real([(first, max(first, last - 1), b) for first, last, b in spans])


# Each has the function to replace, and what makes the wrong one from the real one.
BUGS = {
    "simplify: an inexact reciprocal": (arithmetic, "_has_exact_reciprocal", lambda _: bool),
    "stacking: steps out of line": (scan, "with_products_after_loop", _with_last_stack_reversed),
    "lower: a missed reader": (elements.Elements, "store_readers", lambda _: lambda self: None),
    "lower: a missed use": (step.Step, "overwritable", _ignoring_other_uses),
    "lower: carries that alias": (elements.Block, "replace_contents", _copying_in_turn),
    "lower: a wrong clamp": (
        indexing,
        "_clamped",
        lambda real: lambda position, extent, guard: real(position, max(extent - 1, 1), guard),
    ),
    "lower: twiddles that turn back": (
        fourier,
        "_twiddles",
        lambda real: lambda *radices: real(*radices).conj(),
    ),
    "fuse: a missed dependence": (fuse, "_pattern", lambda _: lambda access, loops: ()),
    "fuse: a dropped buffer": (fuse, "_only_forwarded", lambda _: lambda nest, found: set(found)),
    "grouping: a missed order": (grouping, "_in_order", _by_first_member),
    "tile: a cut across a dependence": (cuts, "_divided_axis", _ignoring_offsets),
    "tile: uncleared partial sums": (tile, "_combine_in_chunks", _without_clearing),
    "alternate: a value in the other place": (alternate, "_swap", _without_last_copy),
    "memory: a short lifetime": (memory, "_allocate", _freeing_early),
    "emit: a long tail": (nests._NestEmitter, "_lanes", _one_lane_more),
    "emit: interleaved lanes reversed": (interleaving, "_upwards", _in_rising_order),
    "emit: a lost last block": (emit, "blocks_of", _without_short_block),
}
# Where to start looking, for those that few programs show.
FIRST_CASES = {
    "simplify: an inexact reciprocal": 87,
    "stacking: steps out of line": 383,
    "lower: twiddles that turn back": 47,
    "tile: a cut across a dependence": 37,
    "alternate: a value in the other place": 59,
}
_CAUGHT, _MISSED, _BROKEN = 10, 11, 12


def _outcome_with(owner, name, planted, first):
    faulthandler.disable()
    setattr(owner, name, planted(getattr(owner, name)))
    try:
        for case in QUICK[first:] + QUICK[:first]:
            check(case)
    except AssertionError:
        return _CAUGHT
    return _MISSED


@pytest.mark.skipif(not hasattr(os, "fork"), reason="a planted bug may end its process")
@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug):
    import resource

    check(QUICK[0])  # so that each child does not compile the runtime again
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os._exit(_outcome_with(*BUGS[bug], FIRST_CASES.get(bug, 0)))
        finally:
            traceback.print_exc()
            os._exit(_BROKEN)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (_CAUGHT, -signal.SIGSEGV)


@pytest.mark.parametrize("inner", TRANSFORMS)
@pytest.mark.parametrize("outer", ["jvp", "grad", "vmap"])
def test_effects_under_every_transform(inner, outer):
    check(Case("smooth", (("ruled", 0),), (inner, outer), (2, 3, 2), oracle="effects"))


def test_a_decision_that_is_made_twice_is_caught(monkeypatch):
    case = Case("smooth", (("peaked", 0),), (), (17, 9, 31), oracle="halves")
    check(case._replace(extents=(17, 5, 31), dtype="f4"))  # a case whose programs differ
    monkeypatch.setattr(saving, "is_decision", lambda *_: False)
    cubes = 1 + numpy.random.default_rng(0).random(100)
    if (jit(lambda x: x**3)(cubes) == cubes**3).all():
        pytest.skip("both back ends give the same cubes here")
    with pytest.raises(AssertionError):
        check(case)
