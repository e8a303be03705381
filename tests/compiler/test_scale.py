"""Large arrays, long programs, long runs, and input past the limits."""

import os
import subprocess
import sys

import pytest

import funcarr
import funcarr.numpy as np
from funcarr import jit, lax
from funcarr.primitives import workers
from tests.checks import close
from tests.compiler.test_process import output_of

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, or sets affinity")
STATUS = """
    def status(name):
        lines = dict(line.split(":", 1) for line in open("/proc/self/status"))
        return int(lines[name].split()[0]) << 10
"""


def test_an_exception_in_a_callback_comes_through():
    def callback(x):
        if x[0] > 2:
            raise KeyError("from the callback")
        return x + 1

    step = lambda _, x: funcarr.pure_callback(callback, x, x)
    f = jit(lambda x, n: lax.fori_loop(0, n, step, x))
    with pytest.raises(KeyError, match="from the callback"):
        f(np.zeros(3), 10**15)
    close(f(np.zeros(3), 2), [2, 2, 2])


def test_many_threads_share_a_function():
    code = """
        from concurrent.futures import ThreadPoolExecutor
        f = jit(lambda x: np.sum(np.cumsum(x, 1) * x, 0))
        def right(k):
            x = numpy.full((4000 + k % 3, 30), float(k))
            return numpy.array_equal(f(x), (x.cumsum(1) * x).sum(0))
        print(all(ThreadPoolExecutor(12).map(right, range(300))))
    """
    assert output_of(code, FUNCARR_NUM_THREADS="7").strip() == "True"


@linux
def test_thread_count_follows_affinity_and_can_be_set():
    code = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        f, x = jit(np.sin), np.ones(10**6)
        np.linalg.solve(np.eye(2), np.ones(2))
        before = len(os.listdir("/proc/self/task"))
        f(x)
        print(1 + len(os.listdir("/proc/self/task")) - before)
    """
    assert int(output_of(code, FUNCARR_NUM_THREADS="")) == 1
    assert int(output_of(code, FUNCARR_NUM_THREADS="5")) == 5


@linux
@pytest.mark.parametrize(
    ("groups", "files", "count"),
    [
        ("0::/", {}, 32),
        ("0::/", {"cpu.max": "max 100000"}, 32),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "9900000 100000"}, 32),
        ("0::/a/b", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "max 100000"}, 4),
        ("0::/a/b", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "10000 100000"}, 1),
        ("3:cpu,cpuacct:/a", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, 32),
        ("3:cpu,cpuacct:/a", {"cpu/cpu.cfs_quota_us": "2000", "cpu/cpu.cfs_period_us": "1000"}, 2),
    ],
)
def test_thread_count_follows_container_limits(groups, files, count, tmp_path, monkeypatch):
    for name, text in {**files, "own": groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(workers, "_GROUPS", tmp_path)
    monkeypatch.setattr(workers, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(32)))
    monkeypatch.delenv("FUNCARR_NUM_THREADS", raising=False)
    assert workers.allowed_threads.__wrapped__() == count


def test_large_temporaries_are_not_on_the_stack():
    code = """
        import threading
        def f(x):
            step = lambda c, _: (np.flip(np.cumsum(c)) % 7, c[0])
            return lax.scan(step, x + np.arange(4_000_000), length=2)[0][0]
        g = jit(f)
        g(0), threading.stack_size(256 << 10)
        threading.Thread(target=lambda: print(g(1) == f(1))).start()
    """
    assert output_of(code).strip() == "True"


@linux
def test_under_a_memory_cap_allocation_raises_and_the_next_call_works():
    code = """
    import resource
    ones = lambda x: x * np.ones((1 << 14, 1 << 14))
    result, arena = jit(ones), jit(lambda x: np.cumsum(ones(x), 0)[::-1].cumsum(1)[::99, 5])
    small, x = jit(lambda x: np.sum(np.cos(x))), np.zeros(10**6)
    small(x)
    resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + (512 << 20), -1))
    for f in (result, arena, lambda x: ones(x) + 1):
        try:
            f(1.0)
        except MemoryError:
            print(small(x))
    """
    assert output_of(STATUS + code).split() == ["1000000.0"] * 3


def nested(depth):
    tree = 1.0
    for _ in range(depth):
        tree = [tree]
    return tree


@pytest.mark.parametrize("transform", [jit, funcarr.grad, funcarr.make_jaxpr])
def test_trees_that_are_cyclic_or_too_deep_are_refused(transform):
    f, cyclic = transform(lambda tree: funcarr.tree.leaves(tree)[0] * 2), {}
    cyclic["self"] = [1.0, cyclic]
    for tree in (cyclic, nested(1001), nested(20_000)):
        with pytest.raises(RecursionError, match="flattening the tree"):
            f(tree)
    f(nested(200)), f(nested(200))


@pytest.mark.slow
def test_an_array_in_memory_of_more_than_two_billion_elements():
    size = 2**31 + 77
    x = jit(lambda k: (np.arange(size) % k).astype("u1"))(251)
    f = jit(lambda x, i: (np.sum(x), x[i], np.flip(x)[:3], np.argmax(x.at[i].set(255))))
    total, last, flipped, position = f(x, size - 1)
    whole, rest = divmod(size, 251)
    assert int(total) == whole * sum(range(251)) + sum(range(rest))
    assert [int(last), *flipped.tolist()] == [(size - k) % 251 for k in (1, 1, 2, 3)]
    assert int(position) == size - 1


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(), (50,)])
def test_a_program_of_100_000_operations(shape):
    def f(x):
        for k in range(50_000):
            x = x * (1 + 1e-6 * (k % 3 - 1)) + 1e-5
        return np.sum(x)

    x, both = np.ones(shape), funcarr.value_and_grad(f)
    assert len(funcarr.make_jaxpr(f)(x).equations) >= 100_000
    close(jit(both)(x), jit(both, backend="numpy")(x))


@linux
@pytest.mark.slow
def test_memory_is_flat_over_a_million_calls():
    code = """
    f, x = jit(lambda d: {"a": np.cumsum(d[0]) * d[1], "b": d[0].sum()}), np.ones(1100)
    for calls in (10_000, 1_000_000):
        for k in range(calls):
            f((x, k * 0.5))
        print(status("VmRSS"))
    """
    before, after = map(int, output_of(STATUS + code).split())
    assert after - before < 1 << 20


@linux
@pytest.mark.slow
def test_little_memory_is_kept_over_ten_thousand_compilations():
    code = """
    f = jit(lambda x: np.sum(x * 2))
    for sizes in (range(1, 5001), range(5001, 10_001)):  # by half way, every cache is full
        for size in sizes:
            assert f(numpy.ones(size)) == 2 * size
        print(status("VmRSS"))
    """
    before, after = map(int, output_of(STATUS + code, timeout=1800).split())
    assert after - before < 5000 * 3000  # llvmlite loses 1,600 bytes with each pass builder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cpu", "threads"), [("haswell:avx,avx2,fma", 2), ("x86-64:sse2", 7), ("", 1)]
)
def test_the_suite_on_other_processors_and_thread_counts(cpu, threads):
    from funcarr.backends.cpu.machine import host

    if cpu and "avx2" not in host().features:
        pytest.skip("needs a processor that has AVX2")
    environment = os.environ | {"FUNCARR_CPU": cpu, "FUNCARR_NUM_THREADS": str(threads)}
    subprocess.run([sys.executable, "-m", "pytest", "-qx"], env=environment, check=True)
