"""Every public function against its reference: eagerly, compiled, batched and differentiated."""

import importlib
import inspect

import numpy as np
import pytest

import funcarr
from funcarr.test_util import check_grads
from tests.functions.table import resolve, tables

ROWS = [row for table in tables() for row in table.ROWS]
# Functions that take or return no arrays, or take functions, each with the test that covers it.
ELSEWHERE = {k: v for table in tables() for k, v in getattr(table, "ELSEWHERE", {}).items()}
PACKAGES = ["numpy", "lax", "nn", "random", "ops", "scipy", "image"]
TOLERANCES = {"e": 4e-3, "E": 3e-2, "f": 2e-5, "F": 2e-5, "d": 1e-11, "D": 1e-11}


def rows(keep=lambda row: True):
    return pytest.mark.parametrize("row", [pytest.param(r, id=r.name) for r in ROWS if keep(r)])


def as_function_of_arrays(row, function, module):
    leaves, structure = funcarr.tree.flatten((row.args, row.kwargs))
    arrays = [x for x in leaves if isinstance(x, np.ndarray)]

    def call(*given):
        given = iter(given)
        args, kwargs = structure.unflatten(
            next(given) if isinstance(x, np.ndarray) else x for x in leaves
        )
        result = function(*args, **kwargs)
        return funcarr.tree.leaves(row.then(result, module) if row.then else result)

    return call, arrays


def ours(row):
    call, arrays = as_function_of_arrays(row, resolve(f"funcarr.{row.name}"), funcarr.numpy)
    return call, funcarr.device_put(arrays)


def expected(row):
    call, arrays = as_function_of_arrays(row, row.reference or resolve(row.name), np)
    with np.errstate(all="ignore"):
        return call(*(x.copy() for x in arrays))


def assert_same(row, results, wanted):
    for got, want in zip(results, wanted, strict=True):
        assert isinstance(got, funcarr.Array)
        got, want = np.asarray(got), np.asarray(want)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want)
        else:
            rtol, want = row.rtol or TOLERANCES[want.dtype.char], want.astype(complex)
            scale = np.max(abs(want), initial=0, where=np.isfinite(want))
            np.testing.assert_allclose(got.astype(complex), want, rtol, rtol * scale / 10)


def is_differentiable(row):
    leaves = funcarr.tree.leaves((row.args, row.kwargs))
    return row.smooth and any(isinstance(x, np.ndarray) and x.dtype.char in "dD" for x in leaves)


@rows()
def test_eager(row):
    call, arrays = ours(row)
    wanted = expected(row)
    for _ in range(3):  # a function that is planned is traced in its second call
        assert_same(row, call(*arrays), wanted)


@rows(lambda row: row.static_shape)
def test_jit(row):
    call, arrays = ours(row)
    assert_same(row, funcarr.jit(call)(*arrays), expected(row))


def varied(x):
    """Other values for the same role: indices and counts change places, and the rest shrink."""
    x = np.asarray(x)
    is_whole = x.dtype.kind in "biu" or np.array_equal(x, x.round())
    return np.flip(x, range(x.ndim)[:1]) if is_whole else (x * 0.96875).astype(x.dtype)


@rows(lambda row: row.static_shape)
def test_vmap(row):
    """The two calls of the batch differ, so a rule that mixes them up is seen."""
    call, arrays = ours(row)
    others = list(map(varied, arrays))
    results = funcarr.vmap(call, axis_size=2)(*map(np.stack, zip(arrays, others)))
    assert_same(row, [y[0] for y in results], expected(row))
    assert_same(row, [y[1] for y in results], call(*funcarr.device_put(others)))
    assert all(len(y) == 2 for y in results)


@rows(is_differentiable)
def test_derivatives(row):
    check_grads(*ours(row), order=1)


def public_functions(module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public_functions(value)
        elif callable(value) and not inspect.isclass(value):
            yield f"{module.__name__}.{name}".removeprefix("funcarr."), value


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_function_has_a_row(package):
    covered = {id(resolve(f"funcarr.{name}")) for name in {*(r.name for r in ROWS), *ELSEWHERE}}
    functions = dict(public_functions(importlib.import_module(f"funcarr.{package}")))
    assert functions
    assert [name for name, function in functions.items() if id(function) not in covered] == []
