"""Weak results of Python numbers, the 32-bit mode, and turning checks off."""

import pickle
import threading

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import checks, enable_x64, grad, jit, lax, nn, ops, random, vmap
from funcarr.scipy import integrate, linalg, special, stats
from funcarr.scipy.interpolate import RegularGridInterpolator
from funcarr.scipy.spatial.transform import Rotation
from tests.checks import close, refused

F32 = np.ones(3, "float32")
MASK = np.array([True, False, True])
WEAK = [
    lambda: np.sqrt(64),
    lambda: 1 / np.sqrt(2 * np.pi) ** 3,
    lambda: np.maximum(np.log(2), -np.cos(1.0)),
    lambda: np.where(MASK, 1.0, 0),
    lambda: np.where(MASK, 0, -np.inf)[::-1].reshape(3) * 2,
    lambda: np.full(3, 50),
    lambda: np.sum(np.full((2, 3), 0.5), 0),
    lambda: np.power(2, 0.5),
    lambda: np.clip(0.5, 0, 1),
    lambda: special.gammaln(3.5),
    lambda: nn.sigmoid(2.0),
    lambda: lax.rsqrt(8.0),
]
STRONG = [
    lambda: np.array(2.0),
    lambda: np.asarray(np.sqrt(2)),
    lambda: np.sqrt(numpy.float64(2)),
    lambda: np.sqrt(2).astype("float64"),
    lambda: np.full(3, 0.5, "float64"),
    lambda: np.sum(2.0, dtype="float64"),
    lambda: np.where(True, 1.0, np.zeros(3)),
    lambda: np.sqrt(2) * np.ones(3),
    lambda: np.linspace(0, 1, 3),
    lambda: jit(np.sqrt)(2.0),
    lambda: lax.fori_loop(0, 2, lambda _, x: x * 0.5, np.full(3, 0.5)),
]


@pytest.mark.parametrize("make", WEAK + STRONG)
def test_only_functions_of_python_numbers_are_weak(run, make):
    for _ in range(3):  # the later calls find plans
        assert run(lambda x: x * make())(F32).dtype == ("float32" if make in WEAK else "float64")


def test_a_weak_array_has_all_its_digits_and_passes_through_jit():
    root, double = np.sqrt(np.full(2, 2.0)), jit(lambda x: 2 * x)
    for x in (1.5, root, 1.5, root[0]):
        close(double(x), 2 * numpy.asarray(x))
    assert jit(np.multiply)(root[0], F32).dtype == "float32" and root[0] == numpy.sqrt(2)


def test_a_branch_may_give_an_array_of_python_numbers(run):
    assert run(lambda x: lax.cond(x[0] > 5, lambda: x, lambda: np.full(3, 2)))(F32).dtype == "f4"


def test_the_line_that_widened_a_carry_is_named():
    def step(h, _):
        h = np.tanh(h)
        h = h + np.ones(3)
        return h * 2, None

    with refused(TypeError, "became float64", "h = h + np.ones(3)"):
        lax.scan(step, F32, length=2)


IN_32_BITS = {
    "f4": [
        lambda: np.zeros(2), lambda: np.array([1.5]), lambda: np.asarray(numpy.ones(2)),
        lambda: np.sqrt(2), lambda: np.arange(3) * 0.5, lambda: np.arange(3) + np.ones(3),
        lambda: np.arange(3).mean(), lambda: np.arange(3).astype(float),
        lambda: np.eye(2, dtype=float), lambda: np.arange(3) ** 0.5,
        lambda: np.ones(2) * numpy.float64(2), lambda: numpy.ones(2) @ np.eye(2),
        lambda: np.linspace(0, 1), lambda: np.linalg.inv([[2]]), lambda: grad(np.sin)(1.0),
        lambda: grad(np.sum)(numpy.ones(10_000)), lambda: vmap(np.sin)(numpy.ones(2)),
        lambda: lax.scan(lambda c, x: (c + x, c), 0.0, np.arange(3))[0], lambda: nn.one_hot(1, 3),
        lambda: lax.fori_loop(0, 2, lambda i, x: x + i, np.zeros(2)), lambda: stats.norm.logpdf(1),
        lambda: lax.cond(True, lambda: 1.0, lambda: 2.0), lambda: special.erf(np.arange(2)),
        lambda: random.gamma(random.key(0), 2.0), lambda: linalg.expm(numpy.eye(2)),
        lambda: nn.initializers.he_normal()(random.key(0), (2, 2)), lambda: np.fft.fftfreq(4),
        lambda: integrate.odeint(lambda y, t: -y * np.ones(2), np.ones(2), np.arange(3.0)),
        lambda: np.apply_along_axis(lambda x: x + np.ones(2), 0, np.eye(2)),
        lambda: np.ones(3).at[np.arange(2)].set(numpy.zeros(2))[numpy.arange(2)],
        lambda: np.mgrid[0:2, 0:1:3j], lambda: np.c_[np.ones(2), np.arange(2)],
        lambda: np.r_[numpy.ones(2), 1], lambda: np.zeros(2, np.float_), lambda: np.float_(1),
        lambda: lax.associative_scan(lambda a, b: a + b, numpy.ones(4)),
        lambda: lax.map(np.sin, numpy.ones(3), batch_size=2),
        lambda: Rotation.from_euler("z", 90, degrees=True).apply(numpy.ones(3)),
        lambda: Rotation.from_quat([0, 0, 1, 1]).as_matrix(),
        lambda: stats.gaussian_kde([0, 1, 3], weights=[1, 2, 1])(numpy.ones(2)),
        lambda: RegularGridInterpolator([numpy.arange(2.0)], [1, 2])([0.5]),
    ],
    "i4": [
        lambda: np.array(3), lambda: np.argmax(np.ones(2)), lambda: (np.ones(2) > 0).sum(),
        lambda: np.argsort(np.ones(2)), lambda: random.randint(random.key(0), (), 0, 5),
        lambda: np.asarray(numpy.arange(2)), lambda: np.arange(2) + numpy.arange(2),
        lambda: lax.fori_loop(0, 2, lambda i, n: n + i, 0), lambda: lax.top_k(np.ones(3), 1)[1],
        lambda: lax.while_loop(lambda n: n < 3, lambda n: n + 1, 0), lambda: np.full(2, 7),
        lambda: random.categorical(random.key(0), np.ones(3)),
        lambda: np.arange(2, dtype="u4") + np.arange(2), lambda: np.ones(2).astype(np.int_),
    ],
    "c8": [lambda: np.fft.fft(np.arange(4)), lambda: np.exp(1j)],
    "f8": [
        lambda: np.ones(2, "float64"), lambda: np.float64(1),
        lambda: np.array([0.1], np.float64) + 1, lambda: np.sum(np.ones(2), dtype="f8"),
        lambda: np.ones(2).astype(numpy.float64) * np.ones(2), lambda: grad(np.sin)(np.float64(1)),
        lambda: random.normal(random.key(0), (), np.float64),
        lambda: np.r_[np.ones(2, "f8"), 1], lambda: Rotation.from_quat(np.ones(4, "f8")).quat,
    ],
}  # fmt: skip


@pytest.mark.parametrize("dtype", IN_32_BITS)
def test_dtypes_with_x64_off(run, dtype):
    with enable_x64(False):
        found = [run(make)().dtype for make in IN_32_BITS[dtype] for _ in range(2)]
    assert found == [numpy.dtype(dtype)] * len(found)


@pytest.mark.parametrize("tenth", [0.1, numpy.float64(0.1), numpy.array([0.1])])
def test_comparisons_with_x64_off_round_both_sides(run, tenth):
    def compared(x):
        return np.stack([x == tenth, tenth == x, x <= tenth, x > tenth, x != tenth])

    with enable_x64(False):
        for x in (np.array([0.1]), np.array([0.1], "float64")):
            assert run(compared)(x)[:, 0].tolist() == [True, True, True, False, False]


NEXT, LARGEST = 1 + 2.0**-23, float(numpy.finfo("f4").max)
OF_THEIR_WIDTH = [
    (np.nextafter, (1.0, 2.0), NEXT),
    (np.nextafter, (1, 2), NEXT),
    (lambda x: lax.nextafter(x2=2.0, x1=x), (1.0,), NEXT),
    (np.spacing, (1,), 2.0**-23),
    (np.nan_to_num, (numpy.inf,), LARGEST),
    (lambda x: np.nan_to_num(x, nan=np.zeros(())), (numpy.inf,), LARGEST),
    (np.isinf, (1e300,), True),
    (np.floor, (1 - 1e-10,), 1),
    (np.less, (1.0, 1 + 1e-10), False),
    (lax.clz, (1,), 31),
    (lax.population_count, (-1,), 32),
    (lax.shift_right_logical, (-1, 28), 15),
    (lambda x: lax.bitcast_convert_type(x, np.int32), (1.0,), 0x3F800000),
    (lambda x: np.array_equal(np.full(np.shape(x), 0.1, "f4"), x), (0.1,), True),
    (lambda x: np.searchsorted(np.array([0.1]), x, "right"), (0.1,), 1),
]


@pytest.mark.parametrize(
    "form", [lambda x: x, lambda x: [x], numpy.array, lambda x: numpy.r_[x][0]]
)
def test_operands_enter_in_32_bits(form):
    with enable_x64(False):
        for f, numbers, wanted in OF_THEIR_WIDTH * 2:
            assert f(*map(form, numbers)).item() == wanted


def test_numbers_enter_in_32_bits_under_jit():
    every = lambda numbers: [f(*xs) for (f, _, _), xs in zip(OF_THEIR_WIDTH, numbers)]
    _, numbers, wanted = zip(*OF_THEIR_WIDTH)
    with enable_x64(False):
        for found in jit(every)(numbers), jit(lambda: every(numbers))():
            assert tuple(y.item() for y in found) == wanted


def test_narrowing_leaves_options_structure_and_weakness_alone():
    with enable_x64(False):
        assert len(np.arange(0, 0.7, 0.1)) == len(numpy.arange(0, 0.7, 0.1))
        assert np.quantile(np.arange(11.0), 0.3, method="higher") == 3
        assert np.asarray(2.0**24 + 1, "i4") == 2**24 + 1 and np.mean([2**40, 0]) == 2.0**39
        assert (np.ones(1, "u4") & 0xFFFFFFFF) == 1 and np.right_shift(2**40, 20) == 2**20
        assert np.argwhere(np.zeros((1, 1)), size=1, fill_value=(3, 4)).tolist() == [[3, 4]]
        assert np.concatenate([[1], [2, 3]]).shape == (3,) and len(lax.sort(([2, 1], [3, 4]))) == 2
        assert np.lexsort(([2**24 + 1, 2**24], [0.5, 0.5])).tolist() == [1, 0]
        assert (np.ones(1, "f2") * np.nextafter(1.0, 2) * lax.clz(1)).dtype == "f2"
        with refused(OverflowError, "int32"):
            np.multiply(2**20, 2**20)


def test_descriptions_and_custom_rules_with_x64_off():
    described = funcarr.ShapeDtypeStruct
    twice = funcarr.custom_jvp(lambda table, x: (table, 2 * x["a"]), nondiff_argnums=(0,))
    with enable_x64(False):
        for x in numpy.ones(2), numpy.float64(1), 1.0, described((2,), float):
            assert funcarr.eval_shape(lambda x: x, x).dtype == "f4"
        assert described((), int).dtype == "i4" and described((), np.complex_).dtype == "c8"
        for x in np.ones(2, "f8"), described((2,), np.float64):
            assert funcarr.eval_shape(np.sin, x).dtype == "f8"
        assert [y.dtype for y in twice(numpy.ones(1), {"a": numpy.ones(2)})] == ["f8", "f4"]


def test_what_was_asked_for_in_64_bits_keeps_its_digits(tmp_path):
    tenth, double = numpy.array([0.1]), jit(lambda x: 2 * x)
    funcarr.save(tmp_path / "x", tenth)
    with enable_x64(False):
        funcarr.save(tmp_path / "y", tenth)
        for x in (np.asarray(tenth, "float64"), *(funcarr.load(tmp_path / name) for name in "xy")):
            assert (double(x) * tenth + 0.1).tolist() == [0.2 * 0.1 + 0.1]
        assert double(tenth).dtype == double(0.1).dtype == "float32"
    assert double(tenth).dtype == double(0.1).dtype == "float64"


@pytest.mark.parametrize("make", [np.array, lambda n: np.asarray(numpy.array([n])), jit(np.abs)])
def test_an_integer_that_does_not_fit_raises(make):
    with enable_x64(False), pytest.raises(OverflowError, match="int32"):
        make(2**31)


def test_draws_with_x64_off_are_those_of_float32():
    key = random.key(3)
    wanted = random.normal(key, (4,), "f4"), random.uniform(key, (4,), "f4") < 0.5
    with enable_x64(False):
        close((random.normal(key, (4,)), random.bernoulli(key, 0.5, (4,))), wanted, 0)


def test_the_option_holds_in_new_threads_and_public_functions_still_pickle():
    found = []
    funcarr.config.update("jax_enable_x64", False)
    try:
        thread = threading.Thread(target=lambda: found.append(np.ones(1).dtype))
        thread.start()
        thread.join()
        assert not funcarr.config.jax_enable_x64
    finally:
        funcarr.config.update("jax_enable_x64", True)
    assert found == ["float32"] and np.ones(1).dtype == "float64"
    assert all(pickle.loads(pickle.dumps(f)) is f for f in (np.array, np.sum, np.linalg.norm))
    assert pickle.loads(pickle.dumps(np.float_)) is np.float_ == np.float64 == np.float_(1).dtype


X, BAD = np.arange(3.0), np.array([[[4.0, 0], [0, 1]], [[0, 0], [0, 0]]])
ROWS = lax.ScatterDimensionNumbers((), (0,), (0,))
NAN = numpy.nan
UNCHECKED = [
    (lambda i: X[i], 5, 2),
    (lambda i: X[7] + X[-i], 5, 2),
    (lambda i: np.take(X, i), [-1, 5], [2, NAN]),
    (lambda i: X.take(7) + X[i], 5, NAN),
    (lambda i: np.take_along_axis(X, i, 0), [1, -4], [1, NAN]),
    (lambda i: np.take_along_axis(X, i, 0, mode="promise_in_bounds"), [1, 5], [1, 2]),
    (lambda i: X.at[i].set(9), [0, 5], [9, 1, 2]),
    (lambda i: X.at[i].add(9).at[4].set(1), 5, [0, 1, 2]),
    (lambda i: lax.scatter_add(X, i, np.ones(2), ROWS), [[0], [5]], [1, 1, 2]),
    (lambda i: ops.segment_sum(X, i, 2), [0, 5, 1], [0, 2]),
    (lambda a: np.linalg.cholesky(a)[:, 0, 0], BAD, [2, NAN]),
    (lambda a: np.linalg.inv(a)[:, 0, 0], BAD, [0.25, NAN]),
    (lambda a: np.linalg.solve(a, np.ones(2))[:, 0], BAD, [0.25, NAN]),
    (lambda a: linalg.solve(a[1], np.ones(2), assume_a="pos"), BAD, [NAN, NAN]),
    (lambda a: linalg.solve_triangular(a[1], np.ones(2)), BAD, [NAN, NAN]),
    (lambda a: grad(lambda a: np.linalg.cholesky(a)[0, 0, 0])(a)[:, 0, 0], BAD, [0.25, 0]),
]


@pytest.mark.parametrize(("f", "argument", "wanted"), UNCHECKED)
def test_checks_can_be_turned_off_and_errors_say_so(run, f, argument, wanted):
    f, argument = run(f), np.asarray(argument)
    for _ in range(3):  # each mode must find its own plans and code
        with pytest.raises((IndexError, numpy.linalg.LinAlgError), match=r"checks\(False\)"):
            f(argument)
        with checks(False):
            close(f(argument), wanted)
