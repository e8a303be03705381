"""Checks for any number of ranks. Each rank knows all the data, and sends only its own."""

import os
import sys

import ml_dtypes
import numpy
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info

import funcarr
import funcarr.numpy as np
from funcarr import grad, jit, lax, vmap
from funcarr.backends.cpu.runtime.threads import thread_count
from funcarr.distributed import all_gather, broadcast, messages, pmean, psum, rank, size

RANK, SIZE = rank(), size()
ALL = numpy.random.default_rng(0).uniform(0.5, 2, (SIZE, 2, 3))
MINE, LAST = ALL[RANK], SIZE - 1
RUNS = [lambda f: f, jit]

# Each collective, and what it does to the stack of every rank's operand.
COLLECTIVES = [
    (psum, lambda xs: np.sum(xs, axis=0)),
    (pmean, lambda xs: np.mean(xs, axis=0)),
    (lambda x: broadcast(x, LAST), lambda xs: xs[LAST]),
    (lambda x: all_gather(x)[0] * all_gather(x, axis=-1)[..., LAST], lambda xs: xs[0] * xs[LAST]),
]
SETTINGS = [
    lambda step, x: step(x),
    lambda step, x: lax.fori_loop(0, 2, lambda i, v: step(v), x),
    lambda step, x: lax.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, step(c[1])), (0, x))[1],
    lambda step, x: lax.cond(np.sum(x) > 0, step, np.sin, x),
    lambda step, x: funcarr.checkpoint(step)(x),
    lambda step, x: jit(step)(x),
]


def check_values():
    for dtype in (bool, "i1", "u8", "f2", ml_dtypes.bfloat16, "f4", "c16"):
        xs = (ALL * 2).astype(int).astype(dtype)
        tree = {"x": xs[RANK].T, "empty": xs[RANK, :0], "rest": (RANK, None)}
        for run in RUNS:
            total, stack, last = run(lambda t: (psum(t), all_gather(t), broadcast(t, LAST)))(tree)
            want = xs.sum(0, int if dtype is bool else dtype).T
            assert_array_equal(total["x"], want, strict=True)
            assert_array_equal(stack["x"], xs.mT, strict=True)
            assert_array_equal(last["x"], xs[LAST].T, strict=True)
            assert stack["empty"].shape == (SIZE, 0, 3)
            assert_array_equal(stack["rest"][0], range(SIZE))
    assert_array_equal(all_gather(MINE, axis=1, tiled=True), numpy.concatenate(ALL, axis=1))
    assert pmean(numpy.float16(60000)) == numpy.float16(60000)
    assert pmean(numpy.int8(100)) == 100


def check_batches():
    for collective, joined in COLLECTIVES:
        assert_allclose(vmap(collective, 1, 1)(MINE), joined(ALL))


def check_derivatives():
    """They are those of the sum of every rank's result, taken here in one process."""
    for k, setting in enumerate(SETTINGS):
        for j, (collective, joined) in enumerate(COLLECTIVES):

            def local(x, collective=collective, setting=setting):
                return np.sum(setting(lambda v: np.sin(collective(v * v)) * v, x)) * (RANK + 1)

            def whole(xs, joined=joined, setting=setting):
                ys = setting(lambda vs: np.sin(joined(vs * vs)) * vs, xs)
                return np.sum(ys, axis=(1, 2)) @ numpy.arange(1.0, SIZE + 1)

            run = jit if j == k % len(COLLECTIVES) else RUNS[0]
            assert_allclose(run(grad(local))(MINE), grad(whole)(ALL)[RANK], 1e-9)
            curvature = funcarr.jvp(grad(local), (MINE,), (MINE,))[1]
            assert_allclose(curvature, funcarr.jvp(grad(whole), (ALL,), (ALL,))[1][RANK], 1e-9)


def check_ranks_that_differ_between_collectives():
    def loss(x):
        total = psum(x * x)
        for _ in range(4 * (RANK == 0)):
            assert np.sum(total) > 0  # only this rank asks for values
        shared = psum(total * x)
        return np.sum(shared) if RANK == 0 else np.sum(0 * x)

    want = grad(lambda xs: np.sum(np.sum(xs * xs, axis=0) * xs))(ALL)[RANK]
    for _ in range(5):
        assert_allclose(grad(loss)(MINE), want)
    slope = grad(lambda x: broadcast(np.sqrt(x)))(4.0 if RANK == 0 else -1.0)
    assert slope == (SIZE / 4 if RANK == 0 else 0)


def check_each_call_is_sent_once_in_order():
    def f(x):
        psum(x), psum(x), broadcast(x)
        lax.fori_loop(0, 2, lambda i, _: all_gather(x)[0], x)
        return x

    sent, agree = [], messages.require_agreement
    messages.require_agreement = lambda step: (sent.append(step.split()[0]), agree(step))
    for run in RUNS:
        sent.clear()
        run(f)(MINE)
        assert sent == ["psum", "psum", "broadcast", "all_gather", "all_gather"] * (SIZE > 1)
    messages.require_agreement = agree


def train(run, shard, average):
    rng = numpy.random.default_rng(1)
    x, y = rng.normal(size=(12, 4))[shard], rng.normal(size=12)[shard]
    params = broadcast({"w": rng.normal(size=(4, 5)) + RANK, "v": rng.normal(size=5)})

    @run
    def step(params):
        slopes = grad(lambda q: np.mean((np.tanh(x @ q["w"]) @ q["v"] - y) ** 2))(params)
        return funcarr.tree.map(lambda w, g: w - 0.1 * g, params, average(slopes))

    for _ in range(20):
        params = step(params)
    return params["w"]


def check_training_equals_one_process_on_the_joined_batch():
    want = train(RUNS[0], slice(None), lambda slopes: slopes)
    for run in RUNS:
        found = train(run, slice(RANK, None, SIZE), pmean)
        assert_allclose(found, want, 1e-10)
        assert_array_equal(found, broadcast(found))


def check_cores_are_shared():
    share = max(1, os.cpu_count() // SIZE)
    blas = [x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"]
    assert max(thread_count(), *blas) <= share


if __name__ == "__main__":
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            check()
    sys.stdout.write(f"passed on {RANK} of {SIZE}\n")
