"""Calls that go straight to NumPy give what the composition of primitives gives."""

import numpy as np
import pytest

import funcarr
import funcarr.numpy as xp
from funcarr.scipy import special
from tests.functions.table import uniform
from tests.functions.test_table import TOLERANCES

DTYPES = ["?", "i1", "u1", "i8", "u8", "f2", "f4", "f8", "c16"]
AWKWARD = [0, 1, np.nan, np.inf, -np.inf, -1, 2.5, 100, -0.25, 3, 3, 7]
INDEX, KNOTS = np.array([[2, -1], [0, 0], [1, 3]]), np.array([-1.0, 0, 2, 5])
UNARY = "sign rint modf frexp spacing bitwise_count signbit isnan isinf isfinite logical_not sinc"
BINARY = "divmod fmax fmin heaviside logaddexp2 logical_and logical_xor ldexp less"
UFUNCS = {name: getattr(xp, name) for name in BINARY.split()}
MODES = "constant edge wrap reflect symmetric maximum mean median linear_ramp empty"

CALLS = {
    **{name: getattr(xp, name) for name in UNARY.split()},
    **{name: lambda x, f=f: f(x, x[::-1]) for name, f in UFUNCS.items()},
    **{f"{name} 2": lambda x, f=f: f(x, 2) for name, f in UFUNCS.items()},
    **{f"0.5 {name}": lambda x, f=f: f(0.5, x) for name, f in UFUNCS.items()},
    **{f"pad {mode}": lambda x, m=mode: xp.pad(x, ((1, 0), (2, 5)), m) for mode in MODES.split()},
    "pad with a value": lambda x: xp.pad(x, 1, constant_values=2.5),
    "pad odd": lambda x: xp.pad(x, 2, "reflect", reflect_type="odd"),
    "across signs": lambda x: (x <= x.astype("u8")[::-1], x.astype("u8") == x),
    "lcm": lambda x: (xp.lcm(x, x[::-1]), xp.lcm(6, x)),
    "conjugating": lambda x: (xp.vdot(x[2] * 1j, KNOTS), xp.vecdot(x[1:] * 1j, x[2:], axis=1)),
    "power": lambda x: (x ** x[0].astype("u1"), xp.float_power(x, x[2])),
    "round": lambda x: (xp.round(x, 1), xp.round(x * 1e306, 9), xp.round(x, -1)),
    "astype": lambda x: [(x * 1e8).astype(t) for t in ("i1", "i4", "i8", "u8", "f2", "?")],
    "where": lambda x: (xp.where(x, x, 2), xp.where(x == 3, 0.1, x), xp.where(x, 1, 0)),
    "concatenate": lambda x: (xp.concatenate([x, INDEX.astype("i1")], 1), xp.concat((x, x), None)),
    "roll": lambda x: (xp.roll(x, 5), xp.roll(x, (1, -9), (0, 1)), xp.roll(x, xp.uint8(2), 1)),
    "repeat": lambda x: (xp.repeat(x, 2), xp.repeat(x, [2, 0, 1], 0), xp.repeat(x, 0, 1)),
    "delete": lambda x: [xp.delete(x, k, 1) for k in (-1, [3, 0, 0], slice(1, 3), [], KNOTS > 0)],
    "take": lambda x: [xp.take(x, INDEX, 1, mode=m) for m in (None, "clip", "wrap", "fill")],
    "take beyond": lambda x: [xp.take(x.T, INDEX * 2**60, 0, mode=m) for m in ("clip", "wrap")],
    "take_along_axis": lambda x: xp.take_along_axis(x, xp.asarray(INDEX), axis=1),
    "diagonals": lambda x: (xp.diag(x, 1), xp.diag(x[0], -2), xp.diagflat(x), xp.diagonal(x, -9)),
    "triangles": lambda x: (xp.tril(x, -1), xp.triu(x[0], xp.uint8(1)), xp.tril(x, 10**30)),
    "eye": lambda x: (xp.eye(3, 4, -1, x.dtype), xp.tri(3, k=1, dtype=x.dtype), xp.eye(0)),
    "linspace": lambda x: xp.linspace(x[2], 3, 4, retstep=True, axis=-1),
    "arange": lambda x: (xp.arange(7, -3, -2), xp.arange(0.1, 1, 0.3), xp.arange(3, 1)),
    "nanmax": lambda x: (xp.nanmax(x), xp.nanmin(x[:1], 0), xp.nanmax(x, (1,), keepdims=True)),
    "ediff1d": lambda x: xp.ediff1d(x, to_begin=x[0]),
    "vander": lambda x: xp.vander(x[2], 3),
    "isin": lambda x: (xp.isin(x, x[::2]), xp.isin(x[:, ::2], x.T[1:], invert=True)),
    "interp": lambda x: (xp.interp(x, KNOTS, KNOTS**2, 9.0), xp.interp(KNOTS, KNOTS, x[2])),
    "one knot": lambda x: xp.interp(x, KNOTS[:1], KNOTS[3:]),
    "histogram": lambda x: (*xp.histogram(x, KNOTS), *xp.histogram(x[2], 3, density=True)),
    "weighted": lambda x: xp.histogram(x, 4, (0, 4), uniform(3, 4, dtype="f4")),
    "packbits": lambda x: (xp.packbits(x), xp.packbits(x, 0, "little")),
    "unpackbits": lambda x: [xp.unpackbits(x, 1, count) for count in (None, -3, 40)],
    "update": lambda x: [getattr(x.at[:, INDEX], f)(x[0, 1]) for f in ("set", "add", "max")],
}


def outcome(function, x):
    try:
        return [np.asarray(y) for y in funcarr.tree.leaves(function(x))]
    except (TypeError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize("name", CALLS)
def test_numpy_gives_what_primitives_give(name):
    refused = 0
    for dtype in DTYPES:
        x = xp.reshape(xp.asarray(AWKWARD), (3, 4)).astype(dtype)
        results = outcome(CALLS[name], x)
        wanted = outcome(funcarr.jit(CALLS[name], backend="numpy"), x)
        if isinstance(wanted, type):
            assert results is wanted, dtype
            refused += 1
            continue
        for got, want in zip(results, wanted, strict=True):
            if want.dtype.kind in "fc":
                rtol = TOLERANCES[want.dtype.char]
                np.testing.assert_allclose(got, want, rtol, rtol / 10, err_msg=dtype, strict=True)
            else:
                np.testing.assert_array_equal(got, want, dtype, strict=True)
    assert refused < len(DTYPES)


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize(("dtype", "bits"), [("i4", 31), ("i8", 63)])
def test_one_float_that_is_out_of_range_saturates(size, dtype, bits):
    for value, wanted in [
        (2.0**bits, 2**bits - 1),
        (-(2.0 ** (bits + 1)), -(2**bits)),
        (np.nan, 0),
    ]:
        for source in ("f4", "f8"):
            x = xp.ones(size, source).at[size // 2].set(value)
            assert x.astype(dtype)[size // 2] == wanted


@pytest.mark.parametrize("offset", [-(2**31), 2**31, 2**40, -(2**70)])
def test_a_far_diagonal_is_empty(offset):
    x = xp.ones((2, 3))
    found = xp.diagonal(x, offset), xp.diag(x, offset), xp.linalg.diagonal(x, offset=offset)
    assert [y.shape for y in found] == [(0,)] * 3
    assert xp.trace(x, offset) == 0


@pytest.mark.parametrize("counts", [2**62, -(2**63), [2**63 - 1, 2**63 - 1, 3, 0]])
def test_repeats_whose_total_overflows_are_refused(counts):
    with pytest.raises(ValueError, match="cannot make an axis"):
        xp.repeat(xp.ones(4), counts)


def test_bincount_refuses_the_largest_integer():
    with pytest.raises(ValueError, match="dimension"):
        xp.bincount(xp.asarray([1, 2**63 - 1]))


def test_primitives_serve_what_numpy_refuses():
    x = xp.asarray([0.0, 0.5])
    np.testing.assert_allclose(xp.sinc([x, x]), [[1, 2 / np.pi]] * 2)
    assert xp.take_along_axis([x, x], xp.asarray([[1], [0]]), 1).tolist() == [[0.5], [0]]
    assert xp.logical_and(x, 10**30).tolist() == [False, True]
    assert xp.histogram(xp.full(2, 1e8, "f4"), weights=x)[0].sum() == 0.5


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (IndexError, lambda n: xp.take_along_axis(n, n + 9)),
        (ValueError, lambda n: n**-n),
        (ValueError, lambda n: xp.interp(n, n, n, period=0)),
    ],
)
def test_errors_that_depend_on_values_name_the_line(kind, call):
    with pytest.raises(kind, match=r"at .*test_eager\.py"):
        call(xp.arange(3))


def test_an_axis_may_be_an_array_on_every_call():
    x, axis = xp.asarray([[3.0, 4.0], [0.0, 0.0]]), xp.asarray(1)
    for _ in range(3):
        assert xp.linalg.norm(x, axis=axis).tolist() == [5, 0]
        assert funcarr.nn.softmax(x, axis)[1].tolist() == [0.5, 0.5]


def test_vdot_keeps_its_digits_in_any_layout():
    x = xp.asarray(np.full(10**6, 0.1, "c8"))
    assert xp.vdot(x[::-1], xp.ones_like(x)) == xp.vdot(x, xp.asarray(np.ones(x.shape, "c8")))


def test_a_ramp_of_integers_takes_nan_to_zero():
    assert xp.pad(xp.asarray([4]), 1, "linear_ramp", end_values=np.nan).tolist() == [0, 4, 0]


def test_boxcox_keeps_imaginary_parts():
    z = np.array([1 + 2j, 3 - 1j])
    np.testing.assert_allclose(special.boxcox(z, 2.0), (z**2 - 1) / 2)
    np.testing.assert_allclose(special.boxcox1p(z - 1, 2.0), (z**2 - 1) / 2)


def test_long_products_with_a_vector_keep_their_digits():
    x = np.full(5_000_003, 0.1, np.float32)
    exact = float(x[0]) ** 2 * len(x)
    pair = xp.stack([x, x], 1)
    z = xp.asarray(x * 1j)
    for found in (xp.dot(x, x), xp.vdot(z, z), x @ pair, pair.T @ x, xp.linalg.norm(x) ** 2):
        np.testing.assert_allclose(np.asarray(found), exact, rtol=1e-4)
