"""What a random program must agree with."""

import collections
import contextlib
import functools

import numpy
import pytest

import funcarr
from funcarr import jit
from funcarr.backends import cpu, disk_cache
from funcarr.core.keys import BoundedCache
from funcarr.core.types import is_inexact
from funcarr.transforms import runner
from tests.fuzz import checker, coverage, guards, thresholds
from tests.fuzz.cases import batch_of, loss_of, program_of
from tests.gpu import conftest as gpu_fixtures
from tests.test_primitives import assert_same


def check(case, reached=None):
    """Raise unless the case agrees with its oracle. Counts what it reaches."""
    reached = collections.Counter() if reached is None else reached
    with pytest.MonkeyPatch.context() as patch, numpy.errstate(all="ignore"):
        # Code that was made under other thresholds, or without the checks, must not be found.
        patch.setattr(disk_cache.settings, "is_enabled", False)
        patch.setattr(cpu, "_recent", BoundedCache(1))
        thresholds.install(patch, case.lowered, reached)
        checker.install(patch)
        coverage.install(patch, case, reached)
        if case.memory != "plain":
            guards.install(patch, case.memory)
        _ORACLES[case.oracle](case, *program_of(case), patch)


def assert_agrees(case, got, want):
    got, want = (list(map(numpy.asarray, funcarr.tree.leaves(x))) for x in (got, want))
    if case.family == "declared":
        return assert_same(got, want, "")
    for ours, theirs in zip(got, want, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if case.family == "exact":
            numpy.testing.assert_array_equal(_bits(ours), _bits(theirs), f"{ours}\n{theirs}")
        else:
            limit = _tolerance(case) * numpy.max(abs(theirs), initial=1e-1)
            numpy.testing.assert_allclose(ours, theirs, 0, limit, equal_nan=False)


def _tolerance(case):
    return 1e-3 if case.dtype == "f4" else 1e-10


def _bits(x):
    """All NaNs count as one."""
    x = x.ravel().view(x.real.dtype) if x.dtype.kind == "c" else x.ravel()
    if is_inexact(x.dtype):
        x = numpy.where(x != x, numpy.array(numpy.nan, x.dtype), x)
    return x.view(f"u{x.itemsize}")


def _reference(f, arguments):
    return jit(f, backend="numpy")(*arguments)


def _native(case, f, arguments, patch):
    assert_agrees(case, jit(f)(*arguments), _reference(f, arguments))


def _donated(case, f, arguments, patch):
    wanted, given = _reference(f, arguments), funcarr.device_put([x.copy() for x in arguments])
    assert_agrees(case, jit(f, donate_argnums=range(len(given)))(*given), wanted)


def _gpu(case, f, arguments, patch):
    wanted = _reference(f, arguments)
    for gpu in gpu_fixtures.emulated.__wrapped__(patch):
        gpu.orders = [gpu.orders[case.seed % len(gpu.orders)]]
        for found in gpu.results(f, *arguments):
            assert_agrees(case, found, wanted)


def _loop(case, f, arguments, patch):
    stacks, one = [batch_of(x, 3, case) for x in arguments], jit(f, backend="numpy")
    looped = [numpy.stack(ys) for ys in zip(*(one(*map(numpy.asarray, x)) for x in zip(*stacks)))]
    assert_agrees(case, jit(funcarr.vmap(f))(*stacks), looped)


def _adjoint(case, f, arguments, patch):
    rng, loss = numpy.random.default_rng(case.seed), loss_of(f)
    tangents = [rng.normal(size=x.shape).astype(x.dtype) for x in arguments]
    forward = lambda *xs: funcarr.jvp(loss, xs, tuple(tangents))[1]
    slopes = jit(funcarr.grad(loss, (0, 1)))(*arguments)
    terms = numpy.concatenate([(numpy.asarray(g) * t).ravel() for g, t in zip(slopes, tangents)])
    error = abs(float(jit(forward)(*arguments)) - terms.sum())
    assert error <= _tolerance(case) * (abs(terms).sum() + 0.1)


def _hot(case, f, arguments, patch):
    gradient = funcarr.value_and_grad(loss_of(f), (0, 1))
    cold, run = gradient(*arguments), runner.Runner.__call__

    def run_hot(self, arguments):
        self._runs_to_go = 0  # as if enough work had gone through it
        return run(self, arguments)

    patch.setattr(runner.Runner, "__call__", run_hot)
    for _ in range(2):
        assert_agrees(case, gradient(*arguments), cold)
    runner._derived.clear()  # so that the next case starts cold, and compiles in its own mode


def _halves(case, f, arguments, patch):
    """A pullback is made on one back end, and called on the other."""
    loss = loss_of(f)
    wanted = _reference(funcarr.grad(loss, (0, 1)), arguments)
    for forward, backward in (("numpy", "cpu"), ("cpu", "numpy")):
        y, pullback = jit(lambda *xs: funcarr.vjp(loss, *xs), backend=forward)(*arguments)
        found = jit(lambda pull, y: pull(y * 0 + 1), backend=backward)(pullback, y)
        assert_agrees(case, found, wanted)


def _effects(case, f, arguments, patch):
    """A callback that gives another factor each time runs as often as without derivatives."""
    calls = []

    def draw(*_):
        calls.append(None)
        return 1 + len(calls) % 7 / 8

    def drawing(f):
        def scaled(*xs):
            factor = funcarr.io_callback(draw, numpy.zeros((), case.dtype), *xs)
            return [y * factor for y in f(*xs)]

        return scaled

    def outcome(transforms, run):
        calls.clear()
        g, given = program_of(case._replace(transforms=transforms), drawing)
        return run(g)(*funcarr.device_put(given)), len(calls)

    on_numpy, names = functools.partial(jit, backend="numpy"), case.transforms
    _, count = outcome(tuple(name for name in names if name not in ("jvp", "grad")), on_numpy)
    if "while_loop" in names and "grad" in names[names.index("while_loop") :]:
        with contextlib.suppress(NotImplementedError):  # reverse mode may refuse, but not repeat
            outcome(names, lambda g: g)
        assert len(calls) <= count
        return
    (wanted, first), *others = (outcome(names, run) for run in (on_numpy, jit, lambda g: g))
    for found, times in others:
        assert first == times == count
        assert_agrees(case, found, wanted)


_ORACLES = {
    f.__name__[1:]: f for f in (_native, _donated, _gpu, _loop, _adjoint, _hot, _halves, _effects)
}
