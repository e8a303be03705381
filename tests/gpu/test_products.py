"""Matrix products: in blocks through shared memory, and by cuBLAS."""

import gc
import itertools

import numpy as np
import pytest

import funcarr
import funcarr.numpy as fnp
from funcarr import grad, lax
from funcarr.backends.cuda import blas, driver, slabs, tuning
from funcarr.transforms import huge
from tests.gpu import fake_cupy
from tests.gpu.test_schedules import normal


@pytest.fixture
def all_heavy(gpu, monkeypatch):
    """So that small products are treated as large ones are."""
    gpu.orders = gpu.orders[1:]  # which saves a third of the emulator's time
    for name in ("LIGHT_PRODUCT", "LIGHT_REUSE", "SMALL_WORK", "LAUNCH_CYCLES"):
        monkeypatch.setattr(tuning, name, 0)


@pytest.fixture
def by_library(all_heavy, monkeypatch):
    monkeypatch.setattr(tuning, "LIBRARY_PRODUCT", dict.fromkeys((2, 4, 8), 0))


def random_product(seed):
    rng = np.random.default_rng(seed)
    sizes = dict(zip("mnk", rng.choice([9, 16, 37, 64, 132], 3))) | {"b": 3, "c": 5, "j": 6}
    labels = [rng.choice(["", "b", "bc"]), "m", "n", rng.choice(["k", "k", "kj"])]
    sides = ("".join(labels[k] for k in side) for side in ((0, 1, 3), (0, 2, 3), (0, 1, 2)))
    x, y, z = (own[:-2] + own[-2:][:: rng.choice([1, -1])] for own in sides)
    if seed % 3 == 0:
        x, y, z = ("".join(rng.permutation(list(own))) for own in (x, y, z))
    dtype = ["f4", "f8", "f4", "i4", "f8"][seed % 5]
    arrays = (normal(*map(sizes.get, own), seed=k) * 5 for k, own in enumerate((x, y)))
    return lambda a, b: fnp.einsum(f"{x},{y}->{z}", a, b), *(a.astype(dtype) for a in arrays)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("way", ["all_heavy", "by_library"])
def test_any_layout(gpu, request, way, seed):
    request.getfixturevalue(way)
    gpu.check(*random_product(seed))


@pytest.mark.parametrize("part", tuning.OWN_PARTS, ids=str)
def test_each_share_of_a_thread(gpu, all_heavy, monkeypatch, part):
    monkeypatch.setattr(tuning, "OWN_PARTS", [part])
    x, y = normal(140, 76, dtype="f4"), normal(76, 133, dtype="f4")
    gpu.check(lambda x, y: (x @ y, y.T @ y), x, y)


def test_padding_spreads_no_nan(gpu, all_heavy):
    x, y = normal(20, 37), normal(37, 20)
    x[-1, -1], y[-1, -1] = np.inf, np.nan
    gpu.check(fnp.matmul, x, y)


@pytest.mark.parametrize("layout", [("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")], ids=str)
def test_convolution_and_its_gradients(gpu, all_heavy, layout):
    sizes = {"N": 2, "H": 11, "W": 10, "C": 12, "I": 12, "O": 20}
    x = normal(*map(sizes.get, layout[0]), dtype="f4")
    w = normal(*map((sizes | {"H": 3, "W": 3}).get, layout[1]), dtype="f4")
    convolve = lambda x, w: lax.conv_general_dilated(x, w, (1, 2), "SAME", None, None, layout)
    gpu.check(grad(lambda x, w: (convolve(x, w) ** 2).sum(), (0, 1)), x, w)


def recurrent(w, xs):
    factor = fnp.linalg.cholesky(w @ w.T + fnp.eye(len(w)))
    step = lambda h, x: (fnp.tanh(fnp.linalg.solve(factor, h) + x @ w), h.sum())
    return lax.scan(step, xs[0], xs)


@pytest.mark.parametrize("may_record", [True, False])
def test_libraries_are_inside_the_graph_if_nvidias_bindings_are_there(
    gpu, by_library, monkeypatch, may_record
):
    if may_record > driver.driver(0).libraries.may_record:
        pytest.skip("nvmath-python is not installed")
    monkeypatch.setattr(driver.driver(0).libraries, "may_record", may_record)
    args = normal(40, 40) / 9, normal(3, 40, 40)
    gpu.check(recurrent, *args)
    compiled, placed = funcarr.jit(recurrent), gpu.put(args)
    for _ in range(5):
        gpu.calls.clear()
        compiled(*placed)
    assert bool(gpu.calls["multiply"] and gpu.calls["evaluate"]) != may_record
    assert (gpu.calls == {"replay": 1}) == may_record


def test_a_graph_never_reads_an_earlier_calls_matrices(gpu, by_library):
    compiled, matrices = funcarr.jit(lambda x: x @ x + 1), normal(12, 30, 30)
    placed = [gpu.put(x) for x in matrices]
    for k in [0, 0, 0, 1, 0, 1, 1, *range(12), 0]:
        np.testing.assert_allclose(compiled(placed[k]), matrices[k] @ matrices[k] + 1, 1e-10, 1e-12)


@pytest.fixture
def library_calls(by_library, monkeypatch):
    """The dtype of the factors of each call, and whether it may round them."""
    calls, multiply = set(), blas.multiply

    def noted(cuda, gemm, addresses):
        calls.add((gemm.left.buffer.dtype.name, gemm.is_coarse))
        multiply(cuda, gemm, addresses)

    monkeypatch.setattr(blas, "multiply", noted)
    return calls


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_goes_to_tensor_cores_with_single_precision_sums(gpu, library_calls, dtype):
    x, w = (fnp.asarray(abs(normal(*shape)), dtype) for shape in [(24, 2000), (2000, 40)])
    gpu.check(lambda x, w: fnp.matmul(x + x, w, preferred_element_type="f4"), x, w, rtol=1e-4)
    loss = lambda x, w: (fnp.tanh(x @ w / 1000) ** 2).sum()
    for found in gpu.results(grad(loss, (0, 1)), x, w):
        for got, want in zip(found, grad(loss, (0, 1))(x.astype("f4"), w.astype("f4"))):
            np.testing.assert_allclose(got.astype("f4"), np.asarray(want), 0.05)
    assert library_calls == {(dtype, True)}


@pytest.mark.parametrize(
    ("default", "precision", "is_coarse"),
    [
        (None, None, False),
        (None, lax.Precision.DEFAULT, False),
        (None, "tensorfloat32", True),
        (None, ("high", "highest"), False),
        ("bfloat16", None, True),
        ("high", "highest", False),
    ],
)
def test_tf32_only_when_it_is_asked_for(gpu, library_calls, default, precision, is_coarse):
    x, w = normal(64, 96, dtype="f4"), normal(96, 32, dtype="f4")
    loss = lambda x, w: (fnp.matmul(x, w, precision=precision) ** 2).sum()
    with funcarr.default_matmul_precision(default):
        gpu.check(grad(loss, (0, 1)), x, w, rtol=3e-3 if is_coarse else None)
    assert library_calls == {("float32", is_coarse)}


def attention(q, k, v):
    scores = fnp.einsum("bqhd,bkhd->bhqk", q, k) / 4
    seen = fnp.tril(fnp.ones(scores.shape[2:], bool))
    return fnp.einsum("bhqk,bkhd->bqhd", funcarr.nn.softmax(fnp.where(seen, scores, -1e30)), v)


@pytest.mark.parametrize(
    ("way", "shape"),
    [
        ("all_heavy", (7, 100, 1, 8)),
        ("by_library", (2, 150, 3, 9)),
        ("monkeypatch", (1, 331, 1, 12)),
    ],
    ids=str,
)
def test_attention_in_slabs(gpu, request, monkeypatch, way, shape):
    request.getfixturevalue(way)
    monkeypatch.setattr(huge, "HUGE_SIZE", 50_000)
    monkeypatch.setattr(tuning, "SLAB_BYTES", 180_000)
    moved, count = slabs._moved, itertools.count()
    monkeypatch.setattr(slabs, "_moved", lambda *args: (next(count), moved(*args))[1])
    args = [normal(*shape, seed=seed) for seed in range(3)]
    gpu.check(grad(lambda *args: fnp.sin(attention(*args)).sum(), (0, 1, 2)), *args)
    assert next(count)


def test_slabs_inside_a_loop_share_what_was_made_before_it(gpu, monkeypatch):
    monkeypatch.setattr(huge, "HUGE_SIZE", 50_000)
    monkeypatch.setattr(tuning, "SLAB_BYTES", 180_000)
    gpu.orders = gpu.orders[2:]

    def layers(q, k, v):
        k, v = fnp.sin(k), fnp.cos(v)
        return lax.fori_loop(0, 3, lambda _, h: funcarr.nn.softmax(h @ k.T / 4) @ v, 2 * q)

    gpu.check(layers, *(normal(331, 12, seed=seed) for seed in range(3)))


def test_a_graphs_library_calls_share_temporaries_that_end_with_it(emulated):
    def in_use():
        gc.collect()
        return sum(len(x.inner) for x in fake_cupy.machine.allocations)

    def solves(a, b):
        return lax.fori_loop(0, 30, lambda _, x: fnp.linalg.solve(a + x[0, 0], x), b)

    a, b = emulated.put((normal(40, 40) + 40 * np.eye(40), normal(40, 40)))
    funcarr.jit(fnp.linalg.solve)(a, b)
    before, compiled = in_use(), funcarr.jit(solves)
    wanted = np.asarray(compiled(a, b))
    for _ in range(5):
        np.testing.assert_array_equal(compiled(a, b), wanted)
    assert emulated.calls["record"] and in_use() - before < 30 * a.nbytes
    del compiled
    funcarr.clear_caches()
    assert in_use() <= before


def test_a_library_that_refuses_to_be_recorded_is_called_between_graphs(emulated, monkeypatch):
    solver = fake_cupy.NVIDIA_BINDINGS["nvmath.bindings.cusolverDn"]
    factor = solver.dpotrf

    def refusing(handle, *args):
        if handle.stream._graph:
            raise RuntimeError("CUSOLVER_STATUS_EXECUTION_FAILED")
        factor(handle, *args)

    monkeypatch.setattr(solver, "dpotrf", refusing)
    emulated.check(lambda x: fnp.linalg.cholesky(x @ x.T + fnp.eye(20)), normal(20, 20))
    assert emulated.calls["evaluate"] == 4  # three runs and the attempt
