"""A small write to a large carry costs the same however large that is, under any control flow."""

import cProfile
import pstats

import numpy
import pytest

import funcarr.numpy as np
from funcarr import grad, jacfwd, jit, lax, make_jaxpr, tree, vmap
from funcarr.backends.cpu.target import CpuTarget
from funcarr.compiler import to_loops
from funcarr.compiler.ir.loops import Branch, Loop, descendants, work
from funcarr.compiler.passes.ordering import with_reads_first
from tests.checks import close

ROWS = lax.ScatterDimensionNumbers((1,), (0,), (0,))


def written(b, i):
    return b.at[i].set(b[i] + i)


def twice(b, i):
    return lax.cond(i % 2 == 0, lambda b, _: written(b, i), lambda _, b: b, b, b)


def old_row_read_afterwards(b, i):
    return written(b, i).at[0].add(b[i + 1])


def inner_while(b, i):
    step = lambda c: (c[0] + 1, written(c[1], c[0]))
    return lax.while_loop(lambda c: c[0] < i + b[0, 0] % 3, step, (i, b))[1]


def until_own_count(b, i):
    step = lambda c: (c[0] + 1, inner_while(c[1], c[0]).at[1].add(1.0))
    return lax.while_loop(lambda c: c[0] < i + c[1][2, 0] % 2, step, (i, b))[1]


STEPS = {
    "cond": lambda b, i: lax.cond(b[i, 0] % 2 == 0, written, lambda b, i: b, b, i),
    "cond with the buffer twice": twice,
    "switch": lambda b, i: lax.switch(
        b[i, 0].astype(int) % 3, [written, lambda b, i: b, lambda b, i: b.at[i].add(2.0)], b, i
    ),
    "cond in cond": lambda b, i: lax.cond(b[i, 0] > 1, twice, written, b, i),
    "where": lambda b, i: np.where(b[i, 0] % 2 == 0, written(b, i), b),
    "dropping scatter": lambda b, i: lax.scatter(
        b, np.stack([i, i + len(b), i])[:, None], b[:3] + 1, ROWS, mode="drop"
    ),
    "dropping set": lambda b, i: b.at[np.stack([i, len(b), i])].set(b[:3] + 1, mode="drop"),
    "dropping add": lambda b, i: b.at[np.stack([i, len(b), i])].add(b[:3], mode="drop"),
    "dropping max": lambda b, i: b.at[np.stack([len(b), i])].max(b[:2], mode="drop"),
    "an old row": old_row_read_afterwards,
    "update_slice": lambda b, i: lax.cond(
        b[i, 0] % 2 == 0, lambda: lax.dynamic_update_slice(b, b[:2] + 1, (i, 0)), lambda: b
    ),
    "a fixed window under cond": lambda b, i: lax.cond(
        b[i, 0] % 2 == 0, lambda: b.at[3:5].set(b[4:6] + i), lambda: b
    ),
    "a fixed window under where": lambda b, i: np.where(b[i, 0] > 3, b, b.at[2].set(b[i] + 1)),
    "while": inner_while,
    "while in while": until_own_count,
    "loop under cond": lambda b, i: lax.cond(b[i, 0] % 2 == 0, inner_while, written, b, i),
    "scan under cond": lambda b, i: lax.cond(
        b[i, 0] % 2 == 0, lambda: lax.fori_loop(0, 5, lambda k, b: written(b, i + k), b), lambda: b
    ),
}


def work_in_a_step(f, x):
    statements = to_loops(make_jaxpr(f)(x), CpuTarget())
    loop = next(s for s in descendants(statements) if isinstance(s, Loop))
    return work(loop.body, lambda _: 1)


@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize("name", STEPS)
def test_a_step_does_not_touch_the_whole_buffer(name, batch):
    def f(b):
        return lax.fori_loop(0, 20, lambda i, b: STEPS[name](b, i), b)

    f = vmap(f) if batch else f
    small, large = np.zeros((*batch, 1000, 16)), np.zeros((*batch, 100_000, 16))
    assert work_in_a_step(f, large) < 1.5 * work_in_a_step(f, small)
    x = numpy.random.default_rng(0).integers(0, 9, small.shape).astype(float)
    close(jit(f)(x), jit(f, backend="numpy")(x))


@pytest.mark.parametrize("method", ["set", "add", "multiply", "min", "max"])
@pytest.mark.parametrize("rows", [4, 100])
def test_dropped_points_change_nothing(run, method, rows):
    x = numpy.where(numpy.arange(rows * 2) % 3, 1.5, -0.0).reshape(2, rows)
    index, new = numpy.array([3, rows, 1, 3, -rows - 1]), numpy.arange(10.0).reshape(2, 5)
    update = lambda x, i, v: getattr(x.at[:, i], method)(v, mode="drop")
    for kept in ([0, 2, 3], []):
        given = numpy.where(numpy.isin(range(5), kept), index, rows)
        expected = getattr(np.asarray(x).at[:, index[kept]], method)(new[:, kept])
        found = run(update)(np.asarray(x), given, new)
        assert numpy.asarray(found).tobytes() == numpy.asarray(expected).tobytes()


def test_ordering_reads_takes_steps_in_proportion_to_the_writes():
    def calls(count):
        def f(x):
            for k in range(count):
                x = x.at[k + 1].set(x[k] * x[k + 2])
            return np.sum(x)

        program = make_jaxpr(grad(f))(np.ones(3000))
        with cProfile.Profile() as profile:
            with_reads_first(program)
        return pstats.Stats(profile).total_calls

    assert calls(400) < 5 * calls(100)


def test_a_reshape_in_a_branch_copies_only_if_the_branch_runs():
    f = lambda x, flag: lax.cond(flag, lambda: np.cumsum(x.T.ravel())[-1], lambda: x[0, 0])
    statements = to_loops(make_jaxpr(f)(np.ones((300, 200)), True), CpuTarget())
    assert work([s for s in statements if not isinstance(s, Branch)], lambda _: 1) < 100


def test_a_reshape_in_a_branch_in_a_loop_copies_once():
    def f(x, flags):
        step = lambda i, c: lax.cond(flags[i], lambda: c + x.T.ravel()[i], lambda: c)
        return lax.fori_loop(0, 1000, step, 0.0)

    statements = to_loops(make_jaxpr(f)(np.ones((300, 200)), np.ones(1000, bool)), CpuTarget())
    assert work(statements, lambda _: 1) < 20 * 300 * 200


def windows_written(seed):
    """Updates of windows, from the array's own elements, while views of it are still needed."""

    def step(state, _):
        rng, (x, other), held = numpy.random.default_rng(seed), state, []

        def window(shape):
            starts = [
                rng.choice([0, n - k, rng.integers(n - k + 1)]) for n, k in zip(x.shape, shape)
            ]
            return tuple(slice(start, start + k) for start, k in zip(starts, shape))

        for _ in range(4):
            shape = [rng.choice([1, n // 3 + 1, n - 1, n]) for n in x.shape]
            to = window(shape)
            sources = x[to], x[to][::-1], x[window(shape)], other[window(shape)] + x[to]
            held += [x[window(shape)] * 2] * (rng.random() < 0.3)
            values = sources[rng.integers(4)] * (1j if x.dtype.kind == "c" else -1)
            x = x.at[to].set(values) if rng.random() < 0.5 else x.at[to].add(values)
            x, other = (other, x) if rng.random() < 0.3 else (x, other)
        return (x, other), held

    return lambda x: lax.scan(step, (x, x[::-1] + 1), None, length=3)


@pytest.mark.parametrize("seed", range(24))
def test_a_window_written_in_place_changes_nothing_else(seed):
    shape, dtype = [(700,), (30, 41), (200, 3), (9, 8, 13)][seed % 4], "idD"[seed % 3]
    x = numpy.random.default_rng(seed).integers(-9, 9, shape).astype(dtype)
    found, expected = (jit(windows_written(seed), backend=name)(x) for name in ("cpu", "numpy"))
    for a, b in zip(tree.leaves(found), tree.leaves(expected), strict=True):
        numpy.testing.assert_array_equal(a, b)


def test_a_boundary_condition_costs_only_its_row():
    def run(x):
        return lax.fori_loop(0, 9, lambda _, u: u.at[0].set(u[1] + 1).at[-1].add(2.0), x)

    assert work_in_a_step(run, numpy.ones((40, 50))) == work_in_a_step(run, numpy.ones((4000, 50)))


def test_the_gradient_of_a_linear_stencil_carries_no_mask_and_no_copy():
    def loss(u):
        def step(_, state):
            u, v = state
            v = v.at[1:].add(0.5 * np.diff(u))
            return u.at[:-1].add(0.25 * np.diff(v)), v

        return np.sum(lax.fori_loop(0, 5, step, (u, np.zeros_like(u)))[0][:7] ** 2)

    u = numpy.arange(20.0) ** 2
    text = jit(grad(loss)).lower(u).as_text("simplified")
    assert "bool" not in text
    assert "range(0, 1)" not in text[text.rindex("scan(") :]
    close(jit(grad(loss))(u), jacfwd(loss)(u))
