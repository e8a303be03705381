"""Tiles along several axes, attention in linear memory, and gathers and scatters at scale."""

import gc
import math

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import grad, jit, lax, make_jaxpr, nn
from funcarr.backends import cpu
from funcarr.backends.cpu import target
from funcarr.backends.cpu.runtime import pool
from funcarr.compiler import to_loops
from funcarr.compiler.ir.loops import Branch, Nest, Tile, descendants, work
from funcarr.compiler.passes.memory import plan_memory
from tests.compiler.test_process import output_of

RNG = numpy.random.default_rng(0)
pytestmark = pytest.mark.usefixtures("reseeded")


def loops(f, *shapes):
    arguments = [np.broadcast_to(np.float32(1), shape) for shape in shapes]
    return to_loops(make_jaxpr(f)(*arguments), target.CpuTarget())


def causal(q, k):
    return np.arange(k.shape[-2]) <= np.arange(q.shape[-2])[:, None]


def scores(q, k):
    return q @ np.swapaxes(k, -1, -2) / 8


def by_hand(q, k, v):
    s = np.where(causal(q, k), np.einsum("hqd,hkd->hqk", q, k), -np.inf)
    e = np.exp(s - s.max(-1, keepdims=True))
    return np.einsum("hqk,hkd->hqd", e / e.sum(-1, keepdims=True), v)


def one_head(q, k, v):
    return nn.softmax(np.tril(q @ k.T) - np.float32(1e9) * ~causal(q, k)) @ v


def shape_for(name, heads, length, width):
    return (1, length, heads, width) if name == "nn" else (heads, length, width)


def biased(q, k, v):
    return nn.softmax(scores(q, k) + np.where(causal(q, k), np.float32(0), -np.inf)) @ v


def padded(q, k, v):
    is_word = np.arange(k.shape[-2]) < 100 + (k[0, 0, 0] > 9)
    return nn.softmax(np.where(is_word[:, None] & is_word, scores(q, k), -1e30)) @ v


ATTENTION = {
    "where": lambda q, k, v: nn.softmax(np.where(causal(q, k), scores(q, k), -1e30)) @ v,
    "softmax's mask": lambda q, k, v: nn.softmax(scores(q, k), where=causal(q, k)) @ v,
    "a bias": biased,
    "by hand": by_hand,
    "nn": lambda *qkv: nn.dot_product_attention(*qkv, is_causal=True),
    "vmap": funcarr.vmap(one_head),
    "padded, with empty rows": padded,
}


def with_gradient(attend):
    return funcarr.value_and_grad(lambda *qkv: np.sum(attend(*qkv) ** 2), (0, 1, 2))


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_needs_memory_linear_in_its_length(name):
    for f in (ATTENTION[name], with_gradient(ATTENTION[name])):
        statements = loops(f, *[shape_for(name, 8, 8192, 64)] * 3)
        arena = plan_memory(statements)
        assert arena.shared + 2 * arena.private < 100e6
        assert any(isinstance(s, Branch) for s in descendants(statements)), "nothing is skipped"


def test_layers_in_a_scan_do_not_stack_their_scores():
    layer = lambda x, w: (ATTENTION["where"](x * w, x, x), None)
    loss = lambda x, weights: np.sum(lax.scan(layer, x, weights)[0] ** 2)
    arena = plan_memory(loops(grad(loss, (0, 1)), (2, 8192, 64), (3, 64)))
    assert arena.shared + 2 * arena.private < 100e6


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_in_blocks_is_right(name):
    qkv = RNG.normal(size=(3, *shape_for(name, 1, 2080, 16)))
    f = with_gradient(ATTENTION[name])
    for found, wanted in zip(*(funcarr.tree.leaves(g(*qkv)) for g in (jit(f), f))):
        numpy.testing.assert_allclose(found, wanted, 1e-9, 1e-9)


def test_zeros_that_no_mask_makes_still_meet_a_nan():
    q, k, v = RNG.normal(size=(3, 2080, 16))
    v[-1, 0] = np.nan
    f = jit(lambda q, k, v: np.where(causal(q, k)[::-1, ::-1], np.maximum(q @ k.T - 99, 0), 0) @ v)
    assert np.isnan(f(q, k, v)[:, 0]).all()


@pytest.mark.parametrize("layout", [("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")])
def test_one_image_is_work_for_many_cores_and_stores_no_taps(layout):
    convolve = lambda x, w: lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, layout)
    x = [{"N": 1, "C": 32, "H": 96, "W": 96}[axis] for axis in layout[0]]
    w = [{"H": 3, "W": 3}.get(axis, 32) for axis in layout[1]]
    statements = loops(grad(lambda x, w: np.sum(np.tanh(convolve(x, w))), (0, 1)), x, w)
    tasks = [
        math.prod(c.extent for c in s.chunks()) if isinstance(s, Tile) else 1 for s in statements
    ]
    works = [target.work_of([s]) for s in statements]
    assert sum(works) / sum(w / min(n, 16) for w, n in zip(works, tasks)) > 14
    assert sum(plan_memory(statements)) < 6 * 4 * math.prod(x)


@pytest.mark.parametrize("transposed", ["", "a", "b"])
def test_a_product_in_stages(transposed):
    a, b = RNG.integers(-9, 9, (301, 3001)).astype(float), RNG.integers(-9, 9, (3001, 523)) * 1.0
    f = lambda a, b: (a.T if transposed == "a" else a) @ (b.T if transposed == "b" else b)
    given = [x.T.copy() if name == transposed else x for name, x in zip("ab", (a, b))]
    assert numpy.array_equal(jit(f)(*given), a @ b)


@pytest.mark.parametrize("rate", [0.1, -0.1, 0.0, math.inf, math.nan])
@pytest.mark.parametrize("operation", [np.add, np.subtract])
def test_a_step_on_a_few_rows_has_the_bits_of_a_dense_one(operation, rate):
    table, rows = RNG.integers(99, size=(500, 8)) / 8, RNG.integers(20, size=(6, 5))
    table[100:200] = -0.0
    slope = jit(grad(lambda t, i: np.sum(t[i] * t[i[0] + 1])))
    step = jit(lambda t, i, rate: operation(t, rate * slope(t, i)))
    found, wanted = step(table, rows, rate), operation(table, rate * slope(table, rows))
    assert numpy.array_equal(found, wanted, equal_nan=True)
    assert np.all(np.isnan(wanted) | (np.signbit(found) == np.signbit(wanted)))


def test_a_step_on_a_few_rows_does_not_touch_the_rest():
    def steps(table, rows):
        slope = grad(lambda t: np.sum(np.sin(t[rows.astype(int)])))
        return lax.fori_loop(0, 10, lambda _, t: t - 0.1 * slope(t), table)

    def in_loop(size):
        body = [s for s in loops(steps, (size, 32), (100,)) if not isinstance(s, Nest | Tile)]
        return work(body, lambda _: 1)

    assert 0 < in_loop(1_000_000) < 1.5 * in_loop(10_000)


def test_scatters_and_products_have_the_same_bits_on_any_number_of_threads():
    code = """
        import hashlib
        rng = numpy.random.default_rng(0)
        rows, updates = rng.zipf(1.3, (101, 211)) % 5000, rng.normal(size=(101, 211, 24))
        x, w = numpy.zeros((5000, 24)), rng.normal(size=(24, 700))
        gram = lambda x: np.tanh(x @ w).T @ x
        f = jit(lambda x, i, v: (x.at[i].add(v), x.at[i].set(v), gram(x.at[i].max(v))))
        for _ in range(20):
            results = f(x, rows, updates)
        wanted = x.copy()
        wanted[rows] = updates
        numpy.add.at(x, rows, updates)
        assert numpy.array_equal(results[0], x) and numpy.array_equal(results[1], wanted)
        print(hashlib.sha256(numpy.asarray(results[2]).tobytes()).hexdigest())
    """
    assert len({output_of(code, FUNCARR_NUM_THREADS=n) for n in ("1", "3", "70")}) == 1


def test_a_large_arena_is_kept_while_its_program_lives(monkeypatch):
    monkeypatch.setattr(pool, "_MOST_BYTES", 1 << 20)
    monkeypatch.setattr(cpu, "_LARGEST_KEPT_ARENA", 1 << 19)
    f, x = jit(lambda x: np.sum(np.sin(x)[::-1] * np.cumsum(np.sin(x)))), np.ones(10**6 + 1)
    f(x)
    largest = lambda: max((block.size for block in pool._blocks), default=0)
    assert largest() >= x.nbytes
    del f
    gc.collect()
    assert largest() < x.nbytes
