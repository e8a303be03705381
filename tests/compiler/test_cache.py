"""Nothing is compiled twice: the cache on disk, programs that recur, and compiling ahead."""

import io
import os
import shutil
import subprocess
import sys
import time
import tracemalloc

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import ShapeDtypeStruct, config, extend, grad, jit, lax
from funcarr.backends import disk_cache, progress
from funcarr.backends.cpu import compilation, fingerprint, tuning
from funcarr.backends.cpu.executable import CpuExecutable
from funcarr.core.interpret import build
from tests.checks import close, refused
from tests.compiler.test_process import posix

X = numpy.linspace(1, 2, 5000)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "settings", disk_cache.Settings())
    monkeypatch.setattr(fingerprint, "_code", lambda: "as it was")
    config.update("jax_compilation_cache_dir", tmp_path / "a cache, é")
    config.update("jax_persistent_cache_min_compile_time_secs", 0)
    return tmp_path / "a cache, é"


@pytest.fixture
def compiles(monkeypatch):
    """The programs that have been turned into code."""
    programs, real = [], compilation._compiled
    monkeypatch.setattr(compilation, "_compiled", lambda *a: programs.append(a[0]) or real(*a))
    funcarr.clear_caches()
    return programs


def afresh(f, *args):
    funcarr.clear_caches()
    return jit(f)(*args)


def test_an_entry_serves_other_constants_callbacks_and_errors(folder, compiles):
    def f(x, k, table, shift):
        y = funcarr.pure_callback(lambda v: v + shift, x, x) * table
        return np.sum(np.sort(y)) + np.linalg.solve(np.eye(40) + y[0], y[:40])[0] + x[k]

    for shift in (1, 2):
        table = np.asarray(X**shift)
        close(afresh(lambda x, k: f(x, k, table, shift), X, 3), f(np.asarray(X), 3, table, shift))  # noqa: B023
    with pytest.raises(IndexError, match="7000"):
        afresh(lambda x, k: f(x, k, table, 3), X, 7000)
    (entry,) = folder.iterdir()
    assert len(compiles) == 1 and X[100:104].tobytes() not in entry.read_bytes()


def test_a_large_literal_is_passed_in_and_not_stored(folder, compiles):
    x = np.asarray(X)
    for table in (X + 1, X + 2, X * 0 + 3):
        program = build(lambda v, table=table: [v * np.asarray(table)], [x.type])
        close(CpuExecutable(program, None)([x])[0], X * table)
    assert len(compiles) == 2 and all(e.stat().st_size < X.nbytes / 2 for e in folder.iterdir())


def test_programs_and_settings_that_differ_are_kept_apart(folder, compiles, monkeypatch):
    for zero in (0.0, -0.0):
        assert np.signbit(afresh(lambda x: x * zero, X)[0]) == numpy.signbit(zero)  # noqa: B023
    monkeypatch.setattr(tuning, "JOB_WORK", 99)
    afresh(lambda x: x * 0.0, X)
    assert len(compiles) == 3


def test_a_users_scalar_code_is_never_stored(folder):
    for factor in (2, 3):
        scaled = extend.elementwise("sin", lambda x: x, lambda x, k=factor: x * k, None)
        close(afresh(scaled, X), factor * X)
    assert not folder.exists()


def _swapped(entry):
    other = next(e for e in entry.parent.iterdir() if e != entry)
    shutil.copyfile(other, entry)


def _as_pipe(entry):
    entry.unlink()
    os.mkfifo(entry)


DAMAGE = [
    lambda entry: entry.write_bytes(entry.read_bytes()[:-9]),
    lambda entry: entry.write_bytes(b""),
    lambda entry: entry.write_bytes(entry.read_bytes().replace(b"main", b"mein")),
    _swapped,
    pytest.param(lambda entry: entry.chmod(0o666), marks=posix),
    pytest.param(lambda entry: entry.parent.chmod(0o777), marks=posix),
    pytest.param(_as_pipe, marks=posix),
]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_doubtful_entry_is_never_run(folder, compiles, damage):
    afresh(np.square, X)
    (entry,) = folder.iterdir()
    afresh(np.negative, X)
    damage(entry)
    close(afresh(np.square, X), X * X)
    assert len(compiles) == 3


@posix
def test_the_cache_is_private(folder, compiles, monkeypatch):
    afresh(np.square, X)
    assert all(path.stat().st_mode & 0o077 == 0 for path in (folder, *folder.iterdir()))
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    afresh(np.square, X)
    assert len(compiles) == 2


def test_a_folder_that_cannot_be_written_costs_only_time(folder, monkeypatch):
    def full(*_):
        raise OSError("no space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        close(afresh(np.square, X), X * X)
    assert not list(folder.iterdir())
    (folder / "file").touch()
    config.update("compilation_cache_dir", folder / "file" / "inside")
    close(afresh(np.square, X), X * X)


def test_its_size_is_bounded_and_other_files_stay(folder):
    afresh(np.square, X)
    limit = 3.5 * next(folder.iterdir()).stat().st_size
    (folder / "notes").write_text("x" * 99_999)
    config.update("jax_compilation_cache_max_size", limit)
    for k in range(2, 9):
        afresh(lambda x, k=k: x * k, X)
    sizes = [entry.stat().st_size for entry in folder.glob("*.funcarr")]
    assert len(sizes) > 1 and sum(sizes) <= limit and (folder / "notes").exists()


def test_it_can_be_turned_off_and_skips_quick_compiles(folder):
    config.update("jax_enable_compilation_cache", False)
    afresh(np.square, X)
    config.update("jax_enable_compilation_cache", True)
    config.update("jax_persistent_cache_min_compile_time_secs", 60)
    afresh(np.square, X)
    assert not folder.exists()
    with refused(TypeError, "must be a path"):
        config.update("jax_compilation_cache_dir", 3)


def test_a_second_process_finds_the_code_until_the_source_changes(tmp_path):
    code = """if True:
        import funcarr, funcarr.numpy as np
        from funcarr.backends.cpu import compilation
        funcarr.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        real = compilation._compiled
        compilation._compiled = lambda *a: print("compiled") or real(*a)
        f = lambda x: np.sum(np.tanh(x @ x / 300) * np.linalg.inv(x + np.eye(300)))
        print(funcarr.jit(f)(np.ones((300, 300))))
    """
    for package in (funcarr, funcarr.primitives, funcarr.transforms):
        place = tmp_path.joinpath(*package.__name__.split("."))
        shutil.copytree(package.__path__[0], place, ignore=lambda *_: ["primitives", "transforms"])

    def run():
        environment = os.environ | {"FUNCARR_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-c", code]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    first, second = run(), run()
    assert first == ["compiled", *second]
    with open(tmp_path / "funcarr" / "scalar" / "math" / "hyperbolic.py", "a") as file:
        file.write("# changed")
    assert run() == first


def test_jit_written_anew_traces_again_and_compiles_once(compiles):
    scale = [np.asarray(X)]
    f = lambda x: np.sum(x * scale[0])
    close(jit(f)(X), X @ X)
    scale[0] = 2 * scale[0]
    close(jit(f)(X), 2 * X @ X)
    assert len(compiles) == 1


def test_an_eager_loop_whose_closure_changes_is_compiled_twice(compiles):
    def loop(rate, limit):
        step = lambda x: lax.cond(x < limit / 2, lambda: x * rate, lambda: x + rate)
        return lax.while_loop(lambda x: x < limit, step, 1.0)

    for k in range(6):
        with funcarr.disable_jit():
            wanted = loop(1.5 + k, 100.5 + k)
        close(loop(1.5 + k, 100.5 + k), wanted)
    assert len(compiles) == 2


@pytest.mark.parametrize("transform", [lambda f: f, grad])
def test_equal_calls_are_compiled_once(transform):
    layer = jit(lambda x, w: x + np.tanh(x @ w) / 8)

    def loss(weights, x):
        for w in weights:
            x = layer(x, w)
        return np.sum(x * x)

    weights, x = list(numpy.sin(numpy.arange(60 * 144).reshape(60, 12, 12))), X[:96].reshape(8, 12)
    f = jit(transform(loss))
    assert f.lower(weights, x).as_text("loops").count(" sum= ") < 12
    found, wanted = (numpy.asarray(g(weights, x)) for g in (f, transform(loss)))
    numpy.testing.assert_allclose(found, wanted, 1e-9, 1e-12)


def test_nested_control_flow_grows_in_proportion():
    traces = []

    def loops(depth, x):
        traces.append(depth)
        return lax.fori_loop(0, 2, lambda _, y: y + loops(depth - 1, x), 0.0) if depth else x

    close(jit(lambda x: loops(8, x))(np.ones(())), 256)
    assert len(traces) == 9

    def branches(depth, x):
        inner = (lambda y: branches(depth - 1, np.sin(y)) * y) if depth else np.cos
        return lax.cond(x > -depth, inner, np.square, x)

    slope = lambda depth: grad(lambda x: branches(depth, x))
    assert str(funcarr.make_jaxpr(slope(12))(1.0)).count("cond(") <= 2 * 13
    close(jit(slope(3))(1.0), funcarr.jvp(lambda x: branches(3, x), (1.0,), (1.0,))[1])


def test_many_small_leaves_are_not_written_out():
    text = jit(lambda xs: [2 * x for x in xs]).lower([np.ones(8)] * 100).as_text("llvm")
    assert text.count("fmul") <= 400


def test_compiling_ahead(compiles):
    f = jit(lambda x, n, y: {"sum": x**n + y}, static_argnums=1, donate_argnums=0)
    lowered = f.lower(ShapeDtypeStruct(X.shape, X.dtype), 2, y=1.0)
    assert lowered.out_info == {"sum": ShapeDtypeStruct(X.shape, X.dtype)} and not compiles
    compiled = lowered.compile()
    assert "integer_power" in lowered.as_text() and "for (5000,)" in lowered.as_text("loops")
    assert "define" in lowered.as_text("llvm") and "main" in compiled.as_text()
    close(compiled(np.array(X), y=1.0), {"sum": X**2 + 1})
    close(f(np.array(X), 2, y=1.0), {"sum": X**2 + 1})
    assert len(compiles) == 1
    with refused(TypeError, "compiled for", "float64[3]"):
        compiled(np.ones(3), y=1.0)
    with refused(TypeError, "cannot be transformed"):
        grad(lambda y: compiled(np.array(X), y=y)["sum"][0])(1.0)
    with refused(ValueError, "'hlo'", "loops"):
        lowered.as_text("hlo")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_compile_speaks_only_to_a_terminal(monkeypatch, is_terminal):
    class Stream(io.StringIO):
        isatty = lambda self: is_terminal

    monkeypatch.setattr(sys, "stderr", Stream())
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(progress, "_FEWEST_WATCHED", 1)
    with progress.Progress(funcarr.make_jaxpr(np.sin)(X)):
        end = time.monotonic() + (10 if is_terminal else 0.05)
        while not sys.stderr.getvalue() and time.monotonic() < end:
            time.sleep(0.001)
    assert ("simplifying" in sys.stderr.getvalue()) == is_terminal


def test_the_key_of_nested_programs_takes_memory_in_proportion():
    def nest(depth, x):
        return lax.cond(x > depth, lambda y: nest(depth - 1, y), np.sin, x) if depth else x

    program = funcarr.make_jaxpr(lambda x: nest(22, x))(1.0)
    assert fingerprint.Fingerprint(funcarr.make_jaxpr(np.sin)(1.0)).key  # which reads the source
    tracemalloc.start()
    key, peak = fingerprint.Fingerprint(program).key, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert key
    assert peak < 1 << 20
