"""`Array`: operators, conversions, immutability and placement."""

import copy
import math
import operator
import pickle

import numpy
import pandas
import pytest

import funcarr
import funcarr.numpy as np
from tests.checks import close, refused

X = numpy.array([[1, 2], [3, 5]])
BINARY = "add sub mul truediv floordiv mod pow matmul and_ or_ xor lshift rshift lt le gt ge eq ne"


@pytest.mark.parametrize("name", BINARY.split())
def test_binary_operators_from_either_side(name):
    op, y = getattr(operator, name), X.T.copy()
    for left, right in [(np.asarray(X), y), (X, np.asarray(y)), (X.tolist(), np.asarray(y))]:
        close(op(left, right), op(X, y))
        assert op(left, right).dtype == op(X, y).dtype


def test_other_operators():
    x = np.asarray(X)
    close((-x, +x, abs(-x), ~x), (-X, X, X, ~X))
    close((divmod(x, 2), divmod(7, x)), (divmod(X, 2), divmod(7, X)))
    assert 5 in x
    assert 4 not in x
    close(tuple(x), tuple(X))
    close(tuple(reversed(x)), tuple(X[::-1]))


def test_attributes():
    x = np.zeros((2, 3), "f4")
    assert (x.shape, x.ndim, x.size, x.itemsize, x.nbytes, len(x)) == ((2, 3), 2, 6, 4, 24, 2)


def test_conversions_to_python():
    x = np.array(2.5)
    assert (float(x), int(x), complex(x), bool(x), x.item()) == (2.5, 2, 2.5, True, 2.5)
    assert (f"{x:.2f}", str(x), repr(x)) == ("2.50", "2.5", "Array(2.5, dtype=float64)")
    assert "abc"[np.array(1)] == "b"
    assert np.asarray(X).tolist() == X.tolist()
    with pytest.raises(ValueError, match="ambiguous"):
        bool(np.ones(2))
    with pytest.raises(TypeError):
        range(x)
    with pytest.raises(TypeError, match="unhashable"):
        hash(x)
    with refused(TypeError, "0-d"):
        list(x)


def test_comparing_with_other_things():
    assert (np.ones(2) == None) is False  # noqa: E711
    assert (np.ones(2) != "text") is True
    assert np.array(0.1) + 0.2 == pytest.approx(0.3)


def test_pickling_and_copying():
    x = np.asarray(X).T
    close((pickle.loads(pickle.dumps(x)), copy.copy(x), copy.deepcopy(x)), (X.T,) * 3)


def test_assignment_shows_at(run):
    def assign(x):
        x[0] = 1

    with refused(TypeError, "immutable", "int64[2,2]", "x.at[index].set(value)"):
        run(assign)(np.asarray(X))


def test_updates_leave_the_original_alone(run):
    def update(x):
        y = x
        y += 1
        return x, y, x.at[0].set(0), x.at[0, 1].add(10)

    x = np.asarray(X)
    close(run(update)(x), (X, X + 1, [[0, 0], [3, 5]], [[1, 12], [3, 5]]))
    close(x, X)


def test_numpy_cannot_write_into_an_array():
    x = np.asarray(X)
    for view in (numpy.asarray(x), funcarr.device_get(x), numpy.asarray(x.T)):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 0
    numpy.array(x)[0] = 0
    close(x, X)


def test_a_view_cannot_be_made_writable():
    x = np.asarray(X)
    with pytest.raises(ValueError, match="WRITEABLE"):
        numpy.asarray(x).setflags(write=True)


@pytest.mark.parametrize(
    "keep", [np.asarray, funcarr.device_put, funcarr.vmap(lambda row: row), np.ravel]
)
def test_numpy_inputs_are_copied(keep):
    source = X.copy()
    kept = keep(source)
    source[:] = 0
    close(kept.reshape(2, 2), X)


def test_inputs_as_users_bring_them(run):
    column = pandas.Series([1.0, 2.0], index=[7, 3])
    for x in (column, column.astype(object), column.astype("Float64"), numpy.array([1, 2], ">f8")):
        close(run(funcarr.grad(lambda v: np.sum(v * v)))(x), [2, 4])


def test_a_mask_is_never_dropped(run):
    close(run(np.sum)(numpy.ma.array([1.0, 2.0])), 3)
    with refused(ValueError, "masked", "filled"):
        run(np.sum)(numpy.ma.array([1.0, 2.0], mask=[False, True]))


def test_mismatched_shapes_and_foreign_dtypes(run):
    with refused(ValueError, "(2,)", "(3,)"):
        run(operator.add)(np.ones(2), np.ones(3))
    with refused(ValueError, "(2, 3)", "(4,)"):
        run(operator.matmul)(np.ones((2, 3)), np.ones(4))
    with refused(ValueError, "(2, 3)", "(4,)"):
        run(lambda x: x.reshape(4))(np.ones((2, 3)))
    with refused(TypeError, "<U1"):
        run(np.sin)(numpy.array(["a"]))


def test_placement():
    (device,) = funcarr.devices()
    placed = funcarr.device_put({"x": X, "k": 2.0}, device)
    close(placed, {"x": X, "k": 2})
    assert placed["x"].device == device
    assert funcarr.block_until_ready(placed) is placed
    assert placed["x"].block_until_ready() is placed["x"]
    fetched = funcarr.device_get([placed["x"], "label"])
    assert (type(fetched[0]), fetched[1]) == (numpy.ndarray, "label")
    with refused(RuntimeError, "'tpu'"):
        funcarr.devices("tpu")
    with refused(TypeError, "str"):
        funcarr.device_put("label")


def test_rounding_to_python_integers_loses_no_derivative():
    steps = lambda x: math.floor(x) + 10 * math.ceil(x) + 100 * math.trunc(x)
    close(funcarr.grad(lambda x: x * steps(x))(-2.5), -3 - 20 - 200)
    assert math.floor(np.asarray(2**62 + 1)) == 2**62 + 1
