"""The gradients of what all rows of a loop share are summed once, after it."""

import numpy
import pytest
from numpy.testing import assert_allclose

import funcarr.numpy as np
from funcarr import grad, jacfwd, jit, lax, make_jaxpr, tree
from funcarr.backends.cpu.target import CpuTarget, dealing_order
from funcarr.compiler import to_loops
from funcarr.compiler.ir.loops import Loop, Nest, Tile, descendants
from funcarr.transforms.control import batch_sums


def wave(x):
    return np.sin(x) * np.cos(x) + np.tanh(x) * x


APART = {
    "scalars": lambda p, h: p["a"] * wave(h) + np.exp(p["v"][1]) * np.sin(wave(h * p["v"][2])),
    "a bias": lambda p, h: np.tanh(h @ p["w"] + p["b"]),
    "a bias and a gain": lambda p, h: np.tanh((h * p["b"]) @ p["w"] - p["b"] * p["a"]),
    "two weights of one sum": lambda p, h: np.tanh(h @ p["w"] + h[:, :3] @ p["w"][:3] + p["b"]),
}
OTHERS = {
    "a mean field": lambda p, h: p["a"] * wave(h - h.mean(0)),
    "a stencil": lambda p, h: p["a"] * wave(h - np.roll(h, 1, 0)),
    "a term beside the sum": lambda p, h: wave(h * p["a"]) + p["a"] * p["v"][0],
    "an inner loop": lambda p, h: wave(wave(h * lax.fori_loop(0, 3, lambda _, c: c * p["a"], 1.0))),
    "a branch": lambda p, h: wave(wave(h * lax.cond(p["v"][0] > 0, np.sin, np.cos, p["a"]))),
    "a masked root": lambda p, h: np.where(h > 0, np.sqrt(h * p["a"]), wave(h) * p["b"]),
}


def gradient_and_arguments(step):
    def loss(p, h):
        return np.sum(lax.fori_loop(0, 4, lambda _, h: step(p, h), h) ** 2)

    rng = numpy.random.default_rng(0)
    p = {"a": 0.4, "v": rng.random(3), "b": rng.random(64), "w": rng.normal(size=(64, 64)) / 8}
    return grad(loss), (p, rng.normal(size=(32, 64)))


def tiles_of(f, *args):
    statements = to_loops(make_jaxpr(f)(*args), CpuTarget())
    return [s for s in statements if isinstance(s, Tile)], statements


@pytest.mark.parametrize("name", APART | OTHERS)
def test_the_gradient_is_that_of_the_unrolled_loop(name):
    step = (APART | OTHERS)[name]
    f, args = gradient_and_arguments(step)
    expected = grad(lambda p, h: np.sum(step(p, step(p, step(p, step(p, h)))) ** 2))(*args)
    for a, b in zip(tree.leaves(jit(f)(*args)), tree.leaves(expected), strict=True):
        assert_allclose(a, b, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("name", ["scalars", "a bias", "a bias and a gain"])
def test_no_step_sums_over_the_batch(name):
    f, args = gradient_and_arguments(APART[name])
    lines = jit(f).lower(*args).as_text("simplified").splitlines()
    assert not [
        x for x in lines if x.startswith("      ") and "reduce_sum" in x and "axes=(0," in x
    ]


def test_threads_do_not_meet_at_each_step():
    f, args = gradient_and_arguments(APART["a bias"])
    assert not any(isinstance(s, Loop) for s in tiles_of(f, *args)[1])


def test_a_sum_of_the_user_keeps_its_order():
    def f(h):
        step = lambda _, c: (c[0] @ numpy.eye(64), c[1] + np.sum(c[0], 0))
        return lax.fori_loop(0, 5, step, (h, np.full(64, 2.0**53)))[1]

    h = numpy.full((32, 64), 1 / 64)  # each step adds a half, which is rounded away
    numpy.testing.assert_array_equal(jit(f)(h), 2.0**53)


def test_a_thread_keeps_its_rows_from_layer_to_layer():
    x = numpy.ones((256, 256), "f4")
    tile = tiles_of(lambda x, w: np.tanh(x @ w), x, x)[0][-1]
    product = next(nest for nest in tile.axes if nest.is_product)
    by_rows = [s for s in descendants([tile]) if isinstance(s, Tile) and s.axes[product] == 0]
    assert len(tile.chunks()) == 2 and dealing_order(tile)[0] is by_rows[0].chunk


def test_a_small_gradient_is_summed_in_the_tile_that_makes_its_large_factors():
    def loss(w, centres, x):
        return np.sum(np.tanh(np.einsum("kij,nkj->nki", w, x[:, None] - centres)))

    args = numpy.ones((25, 10, 10)), numpy.ones((25, 10)), numpy.ones((5000, 10))
    tiles, _ = tiles_of(grad(loss), *args)
    products = [sum(isinstance(s, Nest) and s.is_product for s in descendants([t])) for t in tiles]
    assert [count for count in products if count] == [2]


def random_loss(seed):
    """A loop over rows whose steps use shared numbers in random ways, some across the rows."""
    ways = [
        lambda p, h, x: h * p[0] + x,
        lambda p, h, x: np.sin(h) / (2 + p[1] ** 2),
        lambda p, h, x: np.tanh(h + p[:3]),
        lambda p, h, x: h * np.tanh(h @ p[1:])[:, None],
        lambda p, h, x: np.cos(h @ np.outer(p[1:], p[:3])),
        lambda p, h, x: np.where(x[0] > 0, h - np.exp(p[3]), np.sin(h)),
        lambda p, h, x: np.where(h > 0, np.sqrt(h * p[2] ** 2), h),
        lambda p, h, x: h - np.sum(p) * x,
        lambda p, h, x: h - p[0] * h.mean(0),
    ]
    rng = numpy.random.default_rng(seed)
    chosen, has_outputs = rng.choice(ways, 3), rng.random() < 0.5

    def step(p, h, x):
        for way in chosen:
            h = way(p, h, x)
        return h, np.sum(h * h) * has_outputs

    def loss(p, h, xs):
        last, ys = lax.scan(lambda h, x: step(p, h, x), h, xs)
        return np.sum(last**2) + np.sum(ys * p[0])

    return loss, (rng.normal(size=4), rng.normal(size=(90, 3)), rng.normal(size=(3, 3)))


@pytest.mark.parametrize("seed", range(16))
def test_random_steps_have_the_derivatives_of_numpy(seed, monkeypatch):
    monkeypatch.setattr(batch_sums, "_WORK_PER_TOTAL", 0)
    loss, args = random_loss(seed)
    f = grad(loss, (0, 1) if seed % 5 else (0, 2)) if seed % 4 else jacfwd(grad(loss))
    for a, b in zip(*(tree.leaves(jit(f, backend=x)(*args)) for x in ("cpu", "numpy"))):
        assert_allclose(a, b, rtol=1e-9, atol=1e-9)
