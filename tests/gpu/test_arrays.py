"""Arrays on a GPU as users meet them: placement, graphs, errors and exchange."""

import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import funcarr
import funcarr.numpy as fnp
from funcarr import lax
from funcarr.backends.cuda import driver
from funcarr.core.types import ArrayType
from tests.checks import close
from tests.gpu import fake_cupy


@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "f2", "bfloat16", "f8", "c16"])
def test_round_trip(gpu, dtype):
    whole = np.asarray(fnp.arange(24).reshape(4, 6).astype(dtype))
    for x in (whole, whole.T[::-2], whole[1, 1], whole[:0]):
        placed = gpu.put(x)
        assert placed.device == gpu.device
        for back in (placed, funcarr.device_put(placed, funcarr.devices("cpu")[0])):
            assert (back.shape, np.asarray(back).tobytes()) == (x.shape, x.tobytes())


@pytest.mark.parametrize("size", [5, 100_000, 5_000_000])
def test_written_data_may_change_at_once(gpu, size):
    device, data = driver.driver(0), np.arange(size)
    memory = device.allocate(data.nbytes)
    assert memory.pointer.ptr % 64 == 0
    device.write(memory, data)
    data[:] = 0
    found = device.read(memory, ArrayType((size - 1,), data.dtype), offset=8)
    np.testing.assert_array_equal(found, np.arange(1, size))


def test_eager_work_stays_on_the_device(gpu):
    x = np.arange(6.0).reshape(2, 3)
    f = lambda np, x: np.sort(np.sin(x).T @ (x + np.ones(3)) * 2)[1:].sum(0)
    result = f(fnp, gpu.put(x))
    assert result.device == gpu.device
    assert gpu.calls["launch"]
    assert not gpu.calls["read"]
    close(result, f(np, x))
    assert bool(result[0] < 1e9)
    assert repr(gpu.put(1.5)).count("1.5") == 1


def test_plain_transforms_stay_on_the_device(gpu):
    x = np.linspace(0.1, 1, 5)
    f = lambda v: (v**3).sum() if v[0] > 0 else v.sum()
    results = (
        funcarr.grad(f)(gpu.put(x)),
        funcarr.vmap(funcarr.grad(fnp.sin))(gpu.put(x)),
        funcarr.jvp(fnp.exp, (gpu.put(x),), (x,))[1],
        funcarr.vjp(fnp.exp, gpu.put(x))[1](x)[0],
        lax.fori_loop(0, 3, lambda _, v: 2 * v, gpu.put(x)),
    )
    assert {y.device for y in results} == {gpu.device}
    close(results, (3 * x**2, np.cos(x), x * np.exp(x), x * np.exp(x), 8 * x))


def test_jit_follows_its_arguments_and_closures(gpu):
    weights = gpu.put(np.arange(3.0))
    double = funcarr.jit(lambda x: 2 * x)
    assert double(np.ones(3)).device.platform == "cpu"
    assert double(gpu.put(np.ones(3))).device == gpu.device
    result = funcarr.jit(lambda x: x * weights)(np.ones(3))
    assert result.device == gpu.device
    close(result, [0, 1, 2])


def test_mixing_devices_is_refused(gpu, run):
    on_cpu = funcarr.device_put(np.ones(3), funcarr.devices("cpu")[0])
    with pytest.raises(ValueError, match=r"cpu:0 and gpu:0.*device_put"):
        run(fnp.add)(on_cpu, gpu.put(np.ones(3)))


def test_two_gpus(emulated):
    first, second = (funcarr.device_put(np.ones(3), d) for d in funcarr.devices("gpu"))
    double = funcarr.jit(lambda x: 2 * x)
    assert [double(x).device.id for x in (first, second)] == [0, 1]
    with pytest.raises(ValueError, match="gpu:0 and gpu:1"):
        first + second
    close(funcarr.device_put(first, second.device) + second, [2, 2, 2])


def centred(x):
    return x - x.mean()


def test_graph_is_replayed_with_new_arguments_and_no_waiting(gpu):
    f, inputs = funcarr.jit(centred), np.random.default_rng(0).normal(size=(5, 100_000))
    placed = [gpu.put(x) for x in inputs]
    results = [f(x) for x in placed[:2]]
    launches = gpu.calls["launch"]
    results += [f(x) for x in placed[2:]]
    assert gpu.calls == {"launch": launches, "record": 1, "replay": 4}
    np.testing.assert_allclose(np.array(results), list(map(centred, inputs)), atol=1e-12)


def test_threads_share_a_function(gpu):
    f, inputs = funcarr.jit(centred), np.random.default_rng(0).normal(size=(16, 40_000))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: np.asarray(f(gpu.put(x))), inputs))
    np.testing.assert_allclose(results, list(map(centred, inputs)), atol=1e-12)


@pytest.mark.parametrize("count", [3, 50_000])
def test_index_error_is_raised_on_reading(gpu, count):
    take, x = funcarr.jit(lambda x, i: x[i]), gpu.put(np.arange(5.0))
    good, bad = np.ones(count, int), np.where(np.arange(count) == 1, 10**12, 1)
    results = [take(x, bad), take(x, good), take(x, bad) + 1]
    assert not gpu.calls["read"]
    for read in (np.asarray, funcarr.block_until_ready, lambda y: y.__dlpack__()):
        for failed in results[::2]:
            with pytest.raises(IndexError, match=str(10**12)):
                read(failed)
    close(results[1], good)


def test_bad_index_writes_nothing_outside_and_ends_its_loop(gpu):
    def walk(x):
        return lax.while_loop(lambda k: x[k] >= 0, lambda k: k + 1, 0)

    x = gpu.put(np.arange(5.0))
    for result in (funcarr.jit(walk)(x), funcarr.jit(lambda x, i: x.at[i].set(1))(x, 6)):
        with pytest.raises(IndexError):
            np.asarray(result)


def test_no_callback_runs_after_a_bad_index(gpu):
    seen = []

    @funcarr.jit
    def logged(x, i):
        funcarr.io_callback(lambda y: seen.append(float(y)), None, x[i])

    x = gpu.put(np.arange(5.0))
    with pytest.raises(IndexError):
        logged(x, 9)
    logged(x, 2)
    assert seen == [2]


def test_linear_algebra_raises_as_on_the_cpu(gpu):
    for n in (3, 20):
        with pytest.raises(np.linalg.LinAlgError, match="positive definite"):
            np.asarray(fnp.linalg.cholesky(gpu.put(-np.eye(n))))
        with pytest.raises(np.linalg.LinAlgError, match="Singular"):
            np.asarray(fnp.linalg.solve(gpu.put(np.ones((n, n))), np.ones(n)))


def test_out_of_memory_leaves_the_process_usable(gpu):
    x = gpu.put(np.ones(1 << 20))
    with pytest.raises(MemoryError, match="gpu:0 is out of memory"):
        funcarr.jit(fnp.outer)(x, x)
    assert float(x.sum()) == 1 << 20


def test_exchange_with_cupy_shares_memory(gpu):
    x = gpu.put(np.arange(12.0).reshape(3, 4)) + 1
    with driver.driver(0)._working():
        theirs = sys.modules["cupy"].from_dlpack(x)
    address = lambda y: y.__cuda_array_interface__["data"][0]
    assert theirs.data.ptr == address(x)
    for key, is_shared in [(np.s_[1:], True), (np.s_[:, ::2], False), (np.s_[0, 1:], False)]:
        ours = fnp.from_dlpack(theirs[key])
        assert ours.device == gpu.device
        assert (address(ours) == theirs[key].data.ptr) == is_shared
        close(ours * 2, 2 * np.asarray(x)[key])


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["torch", "jax.numpy"])
def test_exchange_with_other_libraries(hardware, name, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    other, x = pytest.importorskip(name), np.arange(1_000_000, dtype="f4")
    ours = fnp.from_dlpack(other.from_dlpack(hardware.put(x) + 1) * 2)
    assert ours.device == hardware.device
    close(ours + 1, 2 * x + 3)


def test_missing_cupy_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match=r"needs CuPy.*funcarr\[cuda12\]"):
        funcarr.devices("gpu")


def test_missing_driver_is_named(emulated, monkeypatch):
    def refuse():
        raise fake_cupy.CUDARuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setattr(fake_cupy.cupy.cuda.runtime, "getDeviceCount", refuse)
    for ask in (funcarr.devices, lambda name: funcarr.jit(fnp.sin, backend=name)(1.0)):
        with pytest.raises(RuntimeError, match=r"no NVIDIA driver.*InsufficientDriver.*install"):
            ask("gpu")


def test_waiting_returns_to_python_so_that_it_can_be_interrupted(emulated, monkeypatch):
    answers = iter([600] * 3)

    def query(event):
        if answer := next(answers, None):
            return answer
        raise KeyboardInterrupt

    monkeypatch.setattr(fake_cupy.cupy.cuda.runtime, "eventQuery", query)
    with pytest.raises(KeyboardInterrupt):
        np.asarray(emulated.put(np.ones(3)))


def test_old_card_is_refused(emulated, monkeypatch):
    monkeypatch.setattr(fake_cupy.Device, "compute_capability", "70")
    with pytest.raises(RuntimeError, match=r"sm_70.*sm_75"):
        emulated.put(np.ones(3))


def test_a_t4_is_taken(emulated, monkeypatch):
    monkeypatch.setattr(fake_cupy.Device, "compute_capability", "75")
    emulated.check(centred, np.arange(100_000.0))
    assert not any("griddepcontrol" in code for code in fake_cupy.machine.sources)


def test_the_second_gpu_alone_opens_no_context_on_the_first(emulated):
    fake_cupy.cupy.cuda.driver.ctxSetCurrent(0)
    close(funcarr.device_put(np.ones(3), funcarr.devices("gpu")[1]) + 1, [2, 2, 2])
    assert fake_cupy.machine.opened == {1}
    assert not fake_cupy.cupy.cuda.driver.ctxGetCurrent()


def test_a_callback_may_call_its_own_jitted_function(gpu):
    def countdown(x):
        return x if x[0] < 1 else np.asarray(f(gpu.put(x - 1)))

    f = funcarr.jit(lambda x: funcarr.pure_callback(countdown, x, x) + 10 * x)
    close(f(gpu.put(np.array([2.0, 5.0]))), [30, 123])


def cupy_array(gpu, x):
    with driver.driver(0)._working():
        return sys.modules["cupy"].from_dlpack(gpu.put(x))


def test_cupy_arrays_are_copied_and_stay_on_their_device(gpu):
    takers = fnp.asarray, funcarr.device_put, funcarr.jit(abs), lambda x: fnp.asarray(x, "f4")
    theirs = cupy_array(gpu, np.arange(3.0))
    results = [take(theirs) for take in takers]
    theirs[:] = 7
    assert {y.device for y in results} == {gpu.device}
    assert results[-1].dtype == "f4"
    close(tuple(results), (np.arange(3.0),) * 4)


@pytest.mark.parametrize("copy", [False, True])
def test_borrowed_memory_is_kept_until_its_kernels_have_run(emulated, monkeypatch, copy):
    theirs = cupy_array(emulated, np.arange(3.0))
    owner = weakref.ref(theirs)
    monkeypatch.setattr(fake_cupy.machine, "is_behind", True)
    doubled = 2 * fnp.from_dlpack(theirs, copy=copy)
    del theirs
    emulated.put(np.ones(3))
    assert owner() is not None
    fake_cupy.machine.is_behind = False
    close(doubled, [0, 2, 4])
    assert owner() is None


def test_donated_memory_is_reused_unless_something_else_can_see_it(gpu):
    step, x = funcarr.jit(lambda x: x + 1, donate_argnums=0), np.arange(5000.0)
    address = lambda y: y.memory.pointer.ptr
    alone, exported, captured = (gpu.put(x) for _ in range(3))
    start, reader = address(alone), funcarr.jit(lambda: captured * 2)
    result = step(step(alone))
    assert address(result) == start
    assert alone.is_deleted()
    with driver.driver(0)._working():
        theirs = sys.modules["cupy"].from_dlpack(exported)
    reader()
    close((result, step(exported), step(captured), step(x)), (x + 2, x + 1, x + 1, x + 1))
    close((fnp.from_dlpack(theirs), reader()), (x, 2 * x))


def test_a_result_that_was_exported_is_never_recycled(gpu):
    double, x = funcarr.jit(lambda x: 2 * x), gpu.put(np.arange(3.0))
    with driver.driver(0)._working():
        theirs = sys.modules["cupy"].from_dlpack(double(x))
    for _ in range(3):
        double(x + 1)
    close(fnp.from_dlpack(theirs), [0, 2, 4])


def test_a_repeated_call_allocates_and_uploads_nothing(gpu, monkeypatch):
    take, args = (
        funcarr.jit(lambda p, i: {"y": p["x"][i]}),
        gpu.put(({"x": np.ones(5)}, np.array(1))),
    )
    for _ in range(3):
        funcarr.block_until_ready(take(*args))
    for name in ("allocate", "write", "write_words", "read"):
        monkeypatch.setattr(driver.Driver, name, None)
    monkeypatch.setattr(take, "_specialize", None)
    monkeypatch.setattr(driver.driver(0), "alarm", [0])  # which another test may have raised
    gpu.calls.clear()
    assert take(*args)["y"].block_until_ready().shape == ()
    assert gpu.calls["replay"] == 1


def test_the_quick_path_takes_only_what_it_was_made_for(gpu):
    f, x = funcarr.jit(lambda a, b=1.0: a * b), gpu.put(np.arange(3.0))
    for _ in range(2):
        results = f(x), f(x, x), f(x, b=x + 1), f(x[:2]), f(x, 2.0), f(np.ones(3)), f(x > 0)
        close(results, ([0, 1, 2], [0, 1, 4], [0, 2, 6], [0, 1], [0, 2, 4], [1, 1, 1], [0, 1, 1]))
    x.delete()
    with pytest.raises(RuntimeError, match="donated"):
        f(x)
