"""Index expressions and `.at[]`, against NumPy."""

import tracemalloc

import numpy as np
import pytest

import funcarr
import funcarr.numpy as xp
from funcarr import grad, jit, vmap

same = lambda got, want: np.testing.assert_array_equal(np.asarray(got), want, strict=True)
X = np.arange(1.0, 61).reshape(3, 4, 5)
UPDATES = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply}
UPDATES |= {"min": np.minimum, "max": np.maximum}


def random_index(rng, shape):
    entries, axis = [], 0
    bound = lambda: None if rng.random() < 0.5 else int(rng.integers(-6, 7))
    while axis < len(shape) and rng.random() < 0.9:
        kind, n, width = rng.integers(9), shape[axis], 1
        if kind == 0:
            entry = int(rng.integers(-n, n))
        elif kind in (1, 2):
            entry = slice(bound(), bound(), [None, 1, -1, 2, -3][rng.integers(5)])
        elif kind == 3:
            entry = slice(None)
        elif kind in (4, 5):
            entry = rng.integers(-n, n, [(), (2,), (1,), (3, 1), (3, 2)][rng.integers(5)])
        elif kind == 6:
            width = rng.integers(3)
            entry = np.asarray(rng.random(shape[axis : axis + width]) < 0.6)
        elif kind == 7 or any(e is ... for e in entries):
            entry, width = None, 0
        else:
            entry, width = ..., rng.integers(2)
        entries.append(entry)
        axis += width
    return tuple(entries)


def random_cases(count, seed):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        index = random_index(rng, X.shape)
        try:
            shape = X[index].shape
        except IndexError:
            continue
        if rng.random() < 0.5:
            shape = tuple(n if rng.random() < 0.4 else 1 for n in shape[rng.integers(3) :])
        yield index, rng.integers(1, 50, shape).astype(float)


def composed(function, x):
    """Eager calls go straight to NumPy, and these do not."""
    return jit(function, backend="numpy")(x)


def test_reads_and_their_gradients():
    x = xp.asarray(X)
    for index, _ in random_cases(600, seed=0):
        same(x[index], np.asarray(X[index]))
        same(composed(lambda x, index=index: x[index], x), np.asarray(X[index]))
        counts = np.zeros_like(X)
        np.add.at(counts, index, 1)
        same(grad(lambda x, index=index: x[index].sum())(x), counts)


@pytest.mark.parametrize("name", ["set", *UPDATES])
def test_updates(name):
    x = xp.asarray(X)
    for index, values in random_cases(500, seed=len(name)):
        want, places = X.copy(), np.asarray(np.arange(X.size).reshape(X.shape)[index])
        flat = np.broadcast_to(values, places.shape).ravel()
        if name == "set":
            want.reshape(-1)[places.ravel()] = flat
        else:
            UPDATES[name].at(want.reshape(-1), places.ravel(), flat)
        update = lambda x, index=index, values=values: getattr(x.at[index], name)(values)
        same(update(x), want)
        same(composed(update, x), want)


def test_the_last_write_stays_whatever_the_layout():
    index, values = np.array([[1, 0], [0, 1]]), np.array([[1.0, 2], [3, 4]])
    for layout in (np.asfortranarray, lambda a: a[::-1].copy()[::-1]):
        i, v = (xp.from_dlpack(layout(a), copy=False) for a in (index, values))
        same(xp.zeros(2).at[i].set(values), np.array([3.0, 4]))
        same(xp.zeros(2).at[index].set(v), np.array([3.0, 4]))
        same(xp.zeros(2).at[i].set(values[0]), np.array([1.0, 2]))


def test_static_indices_are_views_and_a_row_update_is_one_scatter():
    def names(f):
        return str(funcarr.make_jaxpr(f)(X))

    assert "gather" not in names(lambda x: x[1, ::-2, None, np.int32(-1)])
    assert "scatter" not in names(lambda x: x.at[1:, :2].add(1.0))
    assert names(lambda x: x.at[1].set(0.0)).count("scatter_set") == 1
    assert "transpose" not in names(lambda x: x.at[:, x.argmax() % 4].set(0.0))


@pytest.mark.parametrize(
    "index",
    [3, (0, -5), (0, 0, 0, 0), (..., ...), 1.0, "a", [0.5], [3], ([0, 1], [0, 1, 2]), 2**70,
     np.ones(4, bool), np.array([2**64 - 1], np.uint64)],
)  # fmt: skip
def test_bad_indices_raise_index_error(index):
    x = xp.asarray(X)
    for attempt in (lambda: x[index], lambda: x.at[index].set(0.0)):
        with pytest.raises(IndexError):
            attempt()


def test_an_index_that_equals_a_cached_one_is_still_checked():
    x = xp.asarray(X)
    assert (x[1].shape, x[True].shape, x[:1].shape) == ((4, 5), (1, 3, 4, 5), (1, 4, 5))
    with pytest.raises(TypeError):
        x[:1.0]


def test_a_traced_index_that_is_out_of_range_is_named():
    with pytest.raises(IndexError, match="index -7 is out of bounds for axis 1 with size 4"):
        jit(lambda x, i: x[:, i])(X, np.array([0, -7], np.int8))


@pytest.mark.parametrize("run", [lambda f: f, jit])
def test_modes(run):
    def f(x, i):
        at = x.at[i]
        reads = at.get(mode="clip"), at.get(mode="fill"), x.at[9].get(mode="fill", fill_value=7)
        return (
            *reads,
            at.set(i, mode="drop"),
            at.add(1, mode="clip"),
            x.at[i[0]].max(9, mode="drop"),
        )

    got = run(f)(xp.arange(1.0, 4), xp.array([-1, 0, 3, -4]))
    want = [3, 1, 3, 1], [3, 1, np.nan, np.nan], 7, [0, 2, -1], [3, 2, 5], [1, 2, 9]
    for result, expected in zip(got, want, strict=True):
        same(result, np.array(expected, float))


def test_dropped_writes_to_rows_and_columns():
    x, i = xp.zeros((2, 3)), xp.array([2, 5, -1])
    same(x.at[:, i].add(1.0, mode="drop"), np.array([[0.0, 0, 2]] * 2))
    same(x.at[i].set(1.0, mode="drop"), np.array([[0.0] * 3, [1.0] * 3]))
    same(x.at[-1].set(1.0, mode="drop", wrap_negative_indices=False), np.zeros((2, 3)))


def test_masks_that_are_traced():
    same(jit(lambda x: x.at[x > 30].set(0))(X), np.where(X > 30, 0, X))
    want = X.copy()
    want[1:, X[0, :, 0] > 7] += X[0, 0]
    same(jit(lambda x: x.at[1:, x[0, :, 0] > 7].add(x[0, 0]))(X), want)
    same(grad(lambda x: x[x > 30].sum())(X), 1.0 * (X > 30))
    with pytest.raises(funcarr.TracerValueError, match="boolean mask"):
        jit(lambda x: x[x > 30])(X)
    with pytest.raises(funcarr.TracerValueError, match="dynamic_slice"):
        vmap(lambda i: xp.asarray(X)[i : i + 1])(np.arange(2))


def test_updates_count_every_repeat():
    x, i = xp.array([2.0, 3.0, 4.0]), xp.array([0, 2, 0])
    same(x.at[i].divide(2), np.array([0.5, 3, 2]))
    same(x.at[i].power(2), np.array([16.0, 3, 16]))
    same(x.at[i].apply(lambda v: v + 1), np.array([4.0, 3, 5]))
    same(x.at[1:].apply(xp.negative), np.array([2.0, -3, -4]))


def test_values_that_do_not_fit_are_refused():
    with pytest.raises(TypeError, match="float64"):
        xp.arange(3).at[0].add(0.5)
    with pytest.raises(TypeError, match="complex"):
        xp.zeros(3).at[0].set(1j)
    with pytest.raises(TypeError, match="complex"):
        xp.zeros(3, complex).at[1:].max(1)
    with pytest.raises(ValueError, match=r"\(3,\)"):
        xp.zeros(3).at[:2].set(xp.ones(3))
    with pytest.raises(ValueError, match="inplace=False"):
        xp.put(xp.zeros(3), 0, 1)


def test_subtracting_from_unsigned_integers():
    same(xp.array([5, 5], xp.uint8).at[0].subtract(2), np.array([3, 5], np.uint8))


def test_a_fill_value_implies_the_mode_fill():
    x, index = xp.arange(3.0), xp.array([-1, 5])
    same(x.at[index].get(fill_value=9), np.array([2.0, 9]))
    same(xp.take(x, index, fill_value=9), np.array([2.0, 9]))
    same(xp.take(x, 5, fill_value=9), np.array(9.0))
    same(xp.take_along_axis(x, index, fill_value=9), np.array([2.0, 9]))


@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 0), (0, 4, 0)])
def test_an_empty_mask_fits_any_axis(shape):
    mask = np.zeros(shape, bool)
    same(xp.asarray(X)[mask], X[mask])
    same(xp.asarray(X).at[mask].set(0), X)


def test_reading_a_few_columns_does_not_copy_the_array():
    x = xp.asarray(np.arange(1e6).reshape(1000, 1000))
    tracemalloc.start()
    columns = x[:, np.array([3, -1])]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    np.testing.assert_array_equal(columns, np.asarray(x)[:, [3, -1]])
