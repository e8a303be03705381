"""Conversion, dtypes, and the edges of the basic NumPy functions."""

import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import funcarr
import funcarr.numpy as xp
from funcarr import grad, jit, jvp, make_jaxpr

same = lambda got, want: np.testing.assert_array_equal(np.asarray(got), want, strict=True)
X = np.arange(6.0).reshape(2, 3)


def test_importing_loads_no_heavy_library():
    heavy = "{'scipy', 'llvmlite', 'ml_dtypes', 'opt_einsum'}"
    program = f"import funcarr, sys; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_no_name_is_exported_twice():
    assert len(set(xp.__all__)) == len(xp.__all__)


@pytest.mark.parametrize(
    "given",
    [X.tolist(), list(X), [xp.asarray(X[0]), (3, xp.asarray(4), 5)], X.astype(">f8"),
     np.asfortranarray(X), pd.DataFrame(X), pd.DataFrame(X).astype(object),
     [pd.Series(row) for row in X]],
)  # fmt: skip
def test_asarray_takes_input_as_users_bring_it(given):
    same(xp.asarray(given), X)
    same(xp.asarray(given, xp.int8), X.astype(np.int8))


def test_asarray_refuses_what_is_no_array():
    with pytest.raises(ValueError, match="inhomogeneous"):
        xp.asarray([xp.ones(2), [1.0]])
    with pytest.raises(TypeError, match="numbers"):
        xp.asarray(["a"])
    with pytest.raises(ValueError, match="copy=False"):
        xp.asarray(X, copy=False)
    with pytest.raises(OverflowError):
        xp.asarray([300], xp.uint8)


@pytest.mark.parametrize("run", [lambda f: f, jit])
def test_python_numbers_are_weak_until_they_are_made_arrays(run):
    def f(x, k):
        weak = xp.array([x[0], k, 1]), xp.append(x, k), xp.where(x > 0, x, k), xp.dot(x, k)
        return (*weak, xp.sum(k) * x, xp.ravel(k) * x), (xp.asarray(k) * x, xp.float64(k) * x)

    weak, strong = run(f)(xp.ones(2, xp.float32), 0.5)
    assert {y.dtype for y in weak} == {xp.float32}
    assert {y.dtype for y in strong} == {xp.float64}


@pytest.mark.parametrize("name", ["equal", "not_equal", "less", "greater_equal"])
def test_integers_compare_exactly(name):
    arrays = [np.array([0, 255], np.uint8), np.array([-1, 2**63 - 1]), np.array([2**63, 0], "u8")]
    for a, b in itertools.product(arrays, [*arrays, -1, 511, 2**63 - 1, 2**70]):
        same(getattr(xp, name)(a, b), getattr(np, name)(a, b))
        same(getattr(xp, name)(b, a), getattr(np, name)(b, a))
    same(jit(getattr(xp, name))(arrays[0], 511), getattr(np, name)(arrays[0], 511))


def test_questions_about_dtypes():
    assert xp.float32 == np.float32 == xp.ones(1, xp.float32).dtype != xp.float64
    assert xp.result_type(xp.int8, xp.ones(1, "u1"), 3) == xp.promote_types("i1", "u1") == xp.int16
    assert xp.result_type(xp.bfloat16, 1.5) == xp.bfloat16
    assert xp.promote_types(xp.bfloat16, xp.float16) == xp.float32
    assert xp.can_cast(xp.ones(1, xp.int8), xp.float16) and not xp.can_cast(xp.int64, xp.uint64)
    assert xp.issubdtype(xp.bfloat16, xp.floating) and not xp.issubdtype(xp.bool, xp.number)
    assert xp.isdtype(xp.bfloat16, ("integral", "real floating"))
    assert not xp.isdtype(xp.uint8, "signed integer")
    assert (xp.finfo(xp.bfloat16).eps, xp.finfo(xp.complex64).nmant) == (2**-7, 23)
    assert xp.iinfo(xp.ones(1, xp.int8)).min == -128
    assert xp.iscomplexobj([1j]) and xp.isrealobj(X) and xp.isscalar(xp.float32(1))
    assert xp.iterable(xp.ones(1)) and not xp.iterable(xp.ones(()))


def test_questions_about_shapes():
    assert (xp.shape([[1, 2]]), xp.ndim(3), xp.size(X), xp.size(X, -1)) == ((1, 2), 0, 6, 3)
    assert xp.broadcast_shapes((2, 1), 3) == (2, 3)


def test_half_precision_means_do_not_overflow():
    for dtype in (xp.float16, xp.bfloat16):
        x = xp.full(70_000, 2, dtype)
        assert (x.mean().dtype, float(x.mean()), float(x.std())) == (dtype, 2, 0)


def test_dlpack_copies_unless_asked_to_share():
    source = X.copy()
    copied, shared = xp.from_dlpack(source), xp.from_dlpack(source, copy=False)
    source[:] = 0
    same(copied, X)
    same(shared, source)
    same(np.from_dlpack(copied[::-1].T), X[::-1].T)


def test_files_and_printing(tmp_path):
    x = xp.asarray(X / 3, xp.bfloat16)
    xp.save(tmp_path / "x.npy", x)
    same(xp.load(tmp_path / "x.npy"), np.asarray(x))
    xp.savez(tmp_path / "x.npz", x=xp.asarray(X))
    with xp.load(tmp_path / "x.npz") as archive:
        same(archive["x"], X)
    with xp.printoptions():
        xp.set_printoptions(precision=2)
        assert (str(xp.ones(1) / 3), xp.get_printoptions()["precision"]) == ("[0.33]", 2)


@pytest.mark.parametrize("dtype", ["i8", "u1", "f4", "c16"])
def test_view(dtype):
    same(jit(lambda x: x.view(dtype))(X.T), X.T.copy().view(dtype))


def test_slice_objects():
    for name, key in [
        ("r_", np.s_[1:4, 0, X[0]]), ("r_", np.s_["1,2,0", [1, 2], [3, 4]]),
        ("c_", np.s_[X, 0:1:2j]), ("mgrid", np.s_[:2, 0:1:3j]),
    ]:  # fmt: skip
        same(getattr(xp, name)[key], getattr(np, name)[key])
    assert [x.shape for x in xp.ogrid[:2, :3]] == [(2, 1), (1, 3)]


def test_ufunc_methods():
    for name in ("add", "multiply", "maximum", "minimum", "logical_and", "logical_or"):
        ours, theirs = getattr(xp, name), getattr(np, name)
        same(ours.reduce(X), theirs.reduce(X))
        same(ours.accumulate(X, 1), theirs.accumulate(X, 1))
        same(ours.outer(X, X[0]), theirs.outer(X, X[0]))
    same(xp.add.at(xp.zeros(2), [0, 0], 1, inplace=False), np.array([2.0, 0]))


@pytest.mark.parametrize("width", [(0, 1), (7, 11)])
@pytest.mark.parametrize(
    "mode, options",
    [("wrap", {}), ("reflect", {"reflect_type": "odd"}), ("symmetric", {"reflect_type": "odd"}),
     ("constant", {"constant_values": ((1, 2), (3, 4))}), ("maximum", {"stat_length": (1, 2)})],
)  # fmt: skip
def test_padding_options_and_wide_margins(width, mode, options):
    same(xp.pad(X**2, width, mode, **options), np.pad(X**2, width, mode, **options))


def test_padding_with_a_function():
    fill = lambda row, widths, axis, options: row.at[: widths[0]].set(options["value"])
    same(xp.pad(X, (1, 0), fill, value=9.0), np.pad(X, (1, 0), constant_values=9.0))


def test_slopes_at_awkward_points():
    same(grad(lambda x: xp.modf(x)[0].sum())(xp.array([-2.0, 0, 3, 0.5])), np.ones(4))
    same(grad(lambda x: xp.logaddexp2(x, 1.0))(1.0), np.array(0.5))
    same(grad(lambda x: xp.clip(x, 0.0))(0.0), np.array(1.0))
    same(grad(lambda x: xp.mean(x, where=x == x))(xp.array([1, np.nan])), np.array([1.0, 0]))
    same(grad(lambda x: xp.var(x, where=x == x))(xp.array([1, np.nan, 3])), np.array([-1.0, 0, 1]))
    raised = lambda v: xp.array([-2.0, 1.0]).at[1].power(v)
    same(jvp(raised, (3.0,), (1.0,))[1], np.zeros(2))


def test_products_need_no_views_and_take_the_cheap_order():
    a, b = np.ones((5, 2, 3)), np.ones((3, 4))
    for f in (xp.matmul, xp.dot, lambda a, b: xp.einsum("bij,jk->kib", a, b)):
        program = str(make_jaxpr(f)(a, b))
        assert not any(view in program for view in ("reshape", "transpose", "broadcast"))
    chain = lambda m, v: xp.einsum("ij,jk,k", m, m, v)
    assert str(make_jaxpr(chain)(np.eye(9), np.ones(9))).count("[9,9]") == 1
    same(xp.einsum(X, [0, 1], X, [2, 1], [2, 0]), X @ X.T)


@pytest.mark.parametrize(
    "kind, text, attempt",
    [
        (ValueError, r"\(2, 3\) and \(2, 3\)", lambda: xp.matmul(X, X)),
        (ValueError, "two sizes", lambda: xp.einsum("ij,jk", X, X)),
        (ValueError, r"\(2, 3\), \(3, 2\)", lambda: xp.concatenate([X, X.T])),
        (ValueError, r"\(2, 3\)", lambda: xp.reshape(X, (4, -1))),
        (np.exceptions.AxisError, "axis 2", lambda: xp.sum(X, 2)),
        (ValueError, "zero-size", lambda: xp.argmax(X[:0])),
        (ValueError, "initial", lambda: xp.max(X, where=X > 0)),
        (TypeError, "immutable", lambda: xp.sum(X, out=X)),
        (ValueError, "unsupported", lambda: xp.pad(X, 1, "edge", constant_values=1)),
        (ValueError, "index 6", lambda: jit(lambda i: xp.unravel_index(i, (2, 3)))(6)),
        (funcarr.TracerValueError, "arange", lambda: jit(xp.arange)(3)),
    ],
)
def test_errors_name_their_cause(kind, text, attempt):
    with pytest.raises(kind, match=text):
        attempt()


@pytest.mark.parametrize(
    "name", ["matmul", "dot", "vdot", "vecdot", "inner", "convolve", "correlate"]
)
def test_an_unknown_precision_is_refused(name):
    product = getattr(xp, name)
    same(product(X[0], X[1], precision="highest"), getattr(np, name)(X[0], X[1]))
    with pytest.raises(ValueError, match="not a precision"):
        product(X[0], X[1], precision="higest")


def test_linspace_gives_its_step_in_half_precision():
    same(xp.linspace(np.float16(0), 1, 5, retstep=True)[1], np.float16(0.25))


def test_block_places_pieces_of_any_rank(run):
    nested = [[[X, X[:, :1]], [np.arange(3, dtype="i1"), 7]], [[np.ones((3, 4), "f4")]]]
    np.testing.assert_array_equal(run(xp.block)(nested), np.block(nested), strict=True)
    with pytest.raises(ValueError, match="along axis 0"):
        xp.block([[X], [X.T]])


def test_the_sign_of_an_infinite_complex_number(run):
    z = np.array([complex(np.inf, 2), complex(np.nan, -np.inf)])
    np.testing.assert_array_equal(run(xp.sign)(z), [1, -1j])


def test_fill_diagonal_wraps_and_takes_empty_arrays(run):
    for shape in [(7, 2), (2, 7), (3, 3, 3), (0, 0), (3, 0)]:
        wanted = np.zeros(shape)
        np.fill_diagonal(wanted, [1, 2, 3], wrap=True)
        fill = run(lambda x: xp.fill_diagonal(x, [1, 2, 3], wrap=True, inplace=False))
        np.testing.assert_array_equal(fill(np.zeros(shape)), wanted)
