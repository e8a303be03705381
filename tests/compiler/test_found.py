"""Programs that the compiler once got wrong, each shrunk to its cause."""

import re

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import jit, lax
from funcarr.backends.cpu.machine import host
from funcarr.backends.cpu.target import CpuTarget
from funcarr.compiler import to_loops
from funcarr.compiler.ir.printing import show
from tests.fuzz import guards
from tests.fuzz.cases import Case
from tests.fuzz.oracles import check


def view_of_a_view_read_before_and_after_an_update(x, i):
    stored = x.at[i].set(5.0)
    near = np.flip(stored)
    far = np.flip(near * 2)
    changed = stored.at[i + 1].set(np.sort(far)[0])
    return changed + far, near + 1


def invariant_read_in_a_loop_and_then_updated(x, i):
    def step(_, carry):
        stored = x.at[i].set(5.0)
        return np.cumsum(carry + stored) + stored.at[i + 1].set(-7.0)

    return lax.fori_loop(0, 2, step, x)


@pytest.mark.parametrize(
    "f",
    [view_of_a_view_read_before_and_after_an_update, invariant_read_in_a_loop_and_then_updated],
)
def test_an_update_in_place_is_not_seen_by_earlier_values(f):
    x = numpy.arange(100.0)
    for got, want in zip(*map(funcarr.tree.leaves, (jit(f)(x, 3), f(np.asarray(x), 3)))):
        numpy.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(np.broadcast_to(x, (2**32, 2**32))),
        lambda x: np.sum(np.ones(2**64 + 3) * x),
        lambda x: lax.scan(lambda c, _: (c + 1, None), x, length=2**64 + 3)[0],
        lambda x: lax.fori_loop(-(2**62), 2**62 + 3, lambda _, c: c + 1, x),
    ],
)
def test_sizes_that_overflow_64_bits_are_refused(f):
    with pytest.raises((MemoryError, OverflowError), match="too"):
        jit(f)(1.0)


@pytest.mark.parametrize("narrow", ["i1", "i2", "i4", "f4"])
@pytest.mark.parametrize("length", [17, 33, 49])
@pytest.mark.parametrize("step", [1, -1])
def test_a_narrowing_store_of_one_last_lane_writes_one_element(narrow, length, step):
    x = numpy.arange(3 * length).reshape(3, length).astype(f"{narrow[0]}8") % 100
    f = lambda x: np.stack([row.astype(narrow)[::step] for row in x[::-1]])[::-1] + 0
    with pytest.MonkeyPatch.context() as patch:
        guards.install(patch, "after")
        numpy.testing.assert_array_equal(jit(f)(x), x.astype(narrow)[:, ::step])
        numpy.testing.assert_array_equal(jit(lambda x: x.astype(narrow))(x[0]), x[0])


@pytest.mark.parametrize(("dtype", "width"), [("f4", 2), ("f8", 3), ("i2", 4), ("?", 3), ("f8", 7)])
@pytest.mark.parametrize("rows", [33, 70])
def test_short_rows_move_as_whole_vectors_and_stay_inside_their_arrays(dtype, width, rows):
    x = (numpy.arange(rows * width).reshape(rows, width) % 5).astype(dtype)
    f = lambda x: np.stack([x[:, k] for k in range(width)][::-1], axis=1)
    for side in ("before", "after"):
        with pytest.MonkeyPatch.context() as patch:
            guards.install(patch, side)
            numpy.testing.assert_array_equal(jit(f)(x), x[:, ::-1], strict=True)


@pytest.mark.parametrize("reduce", ["sum", "max", "any"])
@pytest.mark.parametrize("axis", [0, 1, (0, 2), None])
def test_reducing_repeats(reduce, axis):
    f = lambda xp, x: getattr(xp, reduce)(xp.broadcast_to(x[:, None], (256, 70, 3)), axis)
    for x in (numpy.arange(70) % 7 - 3.0, numpy.arange(70, dtype="i1"), numpy.full(70, -0.0)):
        found, expected = numpy.asarray(jit(lambda x: f(np, x))(x)), f(numpy, x)
        numpy.testing.assert_array_equal(found, expected, strict=True)
        numpy.testing.assert_array_equal(numpy.signbit(found), numpy.signbit(expected))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [16, 19])
def test_light_steps_that_are_taken_together(length, reverse):
    def f(first, xs):
        step = lambda pair, x: ((pair[1], pair[0] * 0.5 + x), pair[0])
        (a, b), ys = lax.scan(step, (first, first + 1), xs, reverse=reverse)
        return a.at[3].set(7.0), a + b, ys

    rng = numpy.random.default_rng(0)
    args = rng.normal(size=100), rng.normal(size=(length, 100))
    for found, expected in zip(jit(f)(*args), jit(f, backend="numpy")(*args)):
        numpy.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("outer", "inner"), [(1, 1), (2, 3), (3, 2), (3, 3)])
def test_carries_that_change_places_with_their_next_values(outer, inner):
    def smooth(_, x):
        return x.at[1:-1].set(x[2:] - 0.5 * x[:-2])

    def step(pair, _):
        x, y = pair
        x = lax.fori_loop(0, inner, smooth, np.roll(x, 1, 0) + y)
        return (np.sort(x), np.flip(y) + x[0]), y[0]

    def f(x):
        return lax.scan(step, (x, x * x), length=outer)

    x = numpy.random.default_rng(0).normal(size=(5, 256))
    for function in (f, funcarr.grad(lambda x: np.sum(f(x)[0][0] ** 2))):
        found, expected = jit(function)(x), jit(function, backend="numpy")(x)
        for y, z in zip(*map(funcarr.tree.leaves, (found, expected))):
            numpy.testing.assert_allclose(y, z, 1e-12, 1e-12)


@pytest.mark.parametrize("dtype", ["i1", "f4", "f8", "c8"])
@pytest.mark.parametrize("shape", [(17, 70), (35, 5), (3, 21, 33), (67, 3)])
def test_transposing_and_flipping_at_awkward_sizes(dtype, shape, monkeypatch):
    x = (numpy.arange(numpy.prod(shape)).reshape(shape) % 101).astype(dtype)
    x = x * (1 + 2j) if dtype == "c8" else x
    f = lambda xp, x: (x.T, xp.flip(x, 0), x.mT + x.mT[::-1], xp.concatenate([x[::-1], x] * 3))
    guards.install(monkeypatch, "after" if len(shape) % 2 else "before")
    for found, expected in zip(jit(lambda x: f(np, x))(x), f(numpy, x)):
        numpy.testing.assert_array_equal(found, expected, strict=True)


def test_a_factor_that_is_not_wanted_is_not_built():
    program = funcarr.make_jaxpr(lambda a: np.linalg.qr(a)[1])(numpy.eye(40))
    code = show(to_loops(program, CpuTarget()))
    assert "dgeqrf" in code
    assert "dorgqr" not in code


def test_an_elementwise_callback_is_shared_out_in_blocks():
    z = numpy.random.default_rng(0).normal(size=(3, 5001)) + 1j
    numpy.testing.assert_array_equal(jit(lambda z, w: z**w)(z, 0.3 - 1j), z ** (0.3 - 1j))


@pytest.mark.parametrize("length", [128, 131])
def test_complex_factors_that_cancel_their_neighbours_do_not_overflow(length):
    z = numpy.resize(numpy.array([8j, 0.125], "c8"), length)
    assert jit(np.prod)(z) == numpy.prod(z)


@pytest.mark.parametrize("points", [(9,), (70,), (7, 19)])
@pytest.mark.parametrize("width", [1, 21])
def test_a_scatter_whose_points_all_name_one_element_keeps_the_last(points, width):
    updates = numpy.random.default_rng(0).normal(size=(*points, width))
    for change in (lambda v: v, lambda v: np.sin(np.exp(v))):
        f = lambda v: np.zeros((2, width)).at[np.ones(points, int)].set(change(v))  # noqa: B023
        numpy.testing.assert_allclose(jit(f)(updates), f(updates), 1e-12)


def test_a_masked_load_of_a_few_bytes_stays_inside_its_array():
    steps = ("scanned", 162), ("repeated", 294)
    check(
        Case("smooth", steps, ("grad",), (64, 1, 7), "f8", "native", "after", True, 3000, 2005683)
    )


@pytest.mark.skipif(host().vector_bytes != 32, reason="only AVX is sure to spill long vectors")
def test_a_spilled_vector_never_spans_two_pages():
    text = jit(np.sin).lower(numpy.ones(100_000, "float32")).as_text("assembly")
    moves = re.findall(r"(vmov\w+)\s+%ymm\d+, -?\d*\(%rsp\)", text)
    assert moves
    assert all(move.startswith(("vmova", "vmovdqa")) for move in moves)
