"""Each way of dealing work to threads, at sizes that are neither small nor round."""

import numpy as np
import pytest

import funcarr
import funcarr.numpy as fnp
from funcarr import grad, lax, nn, vmap
from funcarr import primitives as p


def normal(*shape, dtype="f8", seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def indices(limit, *shape):
    return np.random.default_rng(limit).integers(limit, size=shape)


def decay(start, xs):
    return lax.scan(lambda h, x: (fnp.tanh(0.9 * h + x), h), start, xs)


def there_and_back(a, steps=100):
    path = lax.scan(lambda x, _: (x + fnp.sin(a * x) / 100, x), a, length=steps)[1]
    return lax.scan(lambda x, y: (x * fnp.cos(y) + a, None), a, path, reverse=True)[0]


def collatz(n):
    step = lambda s: (fnp.where(s[0] % 2 == 0, s[0] // 2, 3 * s[0] + 1), s[1] + 1)
    return lax.while_loop(lambda s: s[0] != 1, step, (n, 0))[1]


def halve_until_small(x):
    return lax.while_loop(lambda v: fnp.max(abs(v)) > 0.1, lambda v: fnp.roll(v, 1) / 2, x)


def smooth(x):
    return lax.scan(lambda v, k: ((v + fnp.roll(v, 1)) / 2 + k, v.sum()), x, fnp.arange(4.0))


def either(x):
    return lax.cond(x.sum() > 0, lambda v: v[::-1] * 2, lambda v: fnp.cos(v) - v.mean(), x)


def standardized(x, axis):
    return (x - x.mean(axis, keepdims=True)) / x.std(axis, keepdims=True)


CASES = {
    "grid: many outputs": (
        lambda x, y: (x + y, fnp.exp(x) * y, x > y),
        normal(70_001),
        normal(70_001, seed=1),
    ),
    "grid: vectors": (lambda x: (x * 2, x > 0, x.astype("f8")), normal(300, 256, dtype="f4")),
    "grid: shifted views": (lambda x: x[1:] - x[:-1], normal(40_001, dtype="f4")),
    "grid: shifted writes": (lambda x: fnp.concatenate([x[:3], x * 2]), normal(40_000, dtype="f4")),
    "grid: transposes": (lambda x: x.T + x.reshape(131, 257)[::-1], normal(257, 131)),
    "grid: broadcasts": (lambda x, y: x[:, None] * y, normal(203), normal(200, seed=1)),
    "grid: narrow dtypes": (
        lambda x: (x + x, x.astype("f2"), x > 0),
        indices(60, 40_004).astype("i1"),
    ),
    "grid: complex": (lambda x: (x * x).sum() + x, normal(30_000) * (1 + 2j)),
    "total": (
        lambda x: (x.sum(), (x * x).mean(), x.max(), x.min()),
        normal(300_003, dtype="f4") + 1,
    ),
    "total: other kinds": (
        lambda x: (x.argmax(), (x > 3).any(), (x > 0).all(), (x > 0).sum(), (1 + x / 1e3).prod()),
        normal(50_001),
    ),
    "total: NaN": (
        lambda x: (x.max(), x.argmin()),
        np.where(np.arange(50_000) == 777, np.nan, 1.0),
    ),
    "total: narrow": (
        lambda x: (x.max(), x.sum(dtype="i1"), x.astype("f2").min()),
        indices(99, 40_000).astype("i1"),
    ),
    "rows: many and short": (lambda x: (x.sum(1), x.argmax(1)), normal(20_001, 3)),
    "rows: a warp each": (lambda x: x.sum(1), normal(17_000, 40, dtype="f4")),
    "rows: a block each": (lambda x: standardized(x, 1), normal(67, 1003)),
    "rows: few and long": (lambda x: (x.sum(1), x.max(1)), normal(3, 300_000)),
    "rows: beyond shared memory": (lambda x: nn.softmax(fnp.sin(x)), normal(33, 9001)),
    "columns: tall": (lambda x: (x.sum(0), x.max(0)), normal(5003, 37)),
    "columns: wide": (lambda x: standardized(x, 0), normal(13, 20_001)),
    "rows and columns": (lambda x: (x.sum(0), x.sum(1), x.sum()), normal(301, 403)),
    "middle axis": (lambda x: (x.sum(1), x.max((0, 2))), normal(31, 43, 53)),
    "products: generated": (
        lambda a, b: (a @ b, a @ b[:, 0], a[:, 0] @ a),
        normal(130, 70),
        normal(70, 90),
    ),
    "products: blocked": (
        lambda a, b: fnp.tanh(a.T @ b) @ b.T,
        normal(200, 190, dtype="f4") / 200,
        normal(200, 180, dtype="f4"),
    ),
    "threads: scan": (vmap(decay), normal(1001), normal(1001, 23)),
    "threads: scan's gradient": (
        vmap(grad(lambda h, xs: decay(h, xs)[1].sum(), 1)),
        normal(1100),
        normal(1100, 9),
    ),
    "threads: while": (vmap(collatz), np.arange(1, 3000)),
    "threads: solves": (fnp.linalg.solve, normal(2001, 3, 3) + 6 * np.eye(3), normal(2001, 3, 1)),
    "one block: scan": (decay, normal(300), normal(50, 300)),
    "one block: stencil": (smooth, normal(1001)),
    "one block: while": (halve_until_small, normal(777)),
    "one block: cond": (lambda x: (either(x), either(-x)), normal(999)),
    "host: scan": (smooth, normal(70_001)),
    "host: while": (halve_until_small, normal(70_001)),
    "host: cond": (lambda x: (either(x), either(-x)), normal(70_001)),
    "host: library in a loop": (
        lambda x: lax.fori_loop(0, 3, lambda k, v: fnp.sort(fnp.sin(v * 9 + k)), x),
        normal(500),
    ),
    "gather": (lambda x, i: (x[i], x[i, i % 5]), normal(1000, 5), indices(1000, 30_001)),
    "atomics: add": (
        lambda x, i: fnp.zeros((50, 3)).at[i].add(x),
        normal(30_001, 3),
        indices(50, 30_001),
    ),
    "atomics: max": (
        lambda x, i: fnp.zeros(500, "f4").at[i].max(x),
        normal(30_001, dtype="f4"),
        indices(500, 30_001),
    ),
    "atomics: bytes": (lambda i: fnp.zeros(999, "i1").at[i].add(1), indices(999, 30_001)),
    "atomics: one block": (grad(lambda x, i: (x[i] ** 2).sum()), normal(20), indices(20, 900)),
    "set: repeated": (
        lambda x, i: fnp.zeros(100).at[i].set(x),
        normal(30_001),
        indices(100, 30_001),
    ),
    "set: repeated rows": (
        lambda x, i: fnp.ones((9, 7)).at[i].set(x),
        normal(200, 7),
        indices(9, 200),
    ),
    "set: batched": (
        vmap(lambda x, i: fnp.ones(5).at[i].set(x)),
        normal(3000, 11),
        indices(5, 3000, 11),
    ),
    "cumulative: long": (lambda x: (x.cumsum(), lax.cummax(x, reverse=True)), normal(100_003)),
    "cumulative: rows": (lambda x: (x.cumsum(1), x.cumsum(0)), normal(70, 1001, dtype="f4")),
    "cumulative: gradient": (grad(lambda x: fnp.cumprod(1 + x / 100).sum()), normal(5001)),
    "a long temporary for each thread": (there_and_back, normal(1001, 4)),
    "random": (lambda: funcarr.random.normal(funcarr.random.key(1), (30_001,)),),
    "empty": (lambda x: (x + 1, x.sum(0)), np.zeros((0, 5))),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(gpu, name):
    gpu.check(*CASES[name])


def chain(x):
    return fnp.sum(fnp.tanh(x) * fnp.exp(-x * x) + fnp.log1p(abs(x)))


ONE_LAUNCH = {
    "softmax": (nn.softmax, normal(300, 1000, dtype="f4")),
    "small softmax": (nn.softmax, normal(10, 20)),
    "normalisation": (lambda x: standardized(x, 1), normal(300, 768, dtype="f4")),
    "gradient of a chain": (grad(chain), normal(100_000, dtype="f4")),
    "vmap of scan": (vmap(decay), normal(256), normal(256, 20)),
    "vmap of while_loop": (vmap(collatz), np.arange(1, 2000)),
    "scan over small state": (decay, normal(4), normal(500, 4)),
}


@pytest.mark.parametrize("name", ONE_LAUNCH)
def test_one_launch(gpu, name):
    assert gpu.check(*ONE_LAUNCH[name]) == 1
    assert not gpu.calls["evaluate"]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_arithmetic_has_numpy_bits(gpu, dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    x, y = (normal(20_000, dtype=dtype, seed=seed) for seed in range(2))
    x[::3] = indices(1000, 6667) * tiny
    gpu.check(lambda x, y: (x * y + x, x - y * y, x / y, x / 3, fnp.sqrt(abs(x))), x, y, exact=True)


def test_a_scattered_float32_sum_keeps_subnormals(gpu):
    terms = np.tile(np.array([1e-44, 0, 1e-44, 2**-99, 1, 1], "f4"), 10_000)
    places = np.arange(60_000) // 2
    gpu.check(lambda x, i: fnp.zeros(30_000, "f4").at[i].add(x), terms, places, exact=True)


def test_a_step_on_repeated_rows_has_no_race(gpu):
    def step(table, rows):
        return table - 0.5 * funcarr.grad(lambda t: fnp.sum(fnp.sin(t[rows])))(table)

    gpu.check(step, np.linspace(0, 1, 9000).reshape(1000, 9), np.arange(70) % 9)


def test_running_totals_carry_negative_zeros_and_infinities(gpu):
    factors = np.where(np.arange(100) == 16, np.inf, 0.5)
    both = lambda x, a: (x.cumsum(), p.recurrence(a, fnp.ones(100), axis=0, reverse=False))
    for sums, states in gpu.results(both, -np.zeros(100), factors):
        assert np.signbit(sums).all()
        np.testing.assert_array_equal(states[15:], [2 - 0.5**15, *[np.inf] * 84])


def test_a_running_product_stays_zero_until_it_meets_an_infinity(gpu):
    x = np.full(1000, 1e30, "f4")
    x[0], x[-1] = 0, np.inf
    gpu.check(fnp.cumprod, x, exact=True)
