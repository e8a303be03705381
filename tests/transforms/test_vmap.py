"""`vmap`: its axes, its refusals, and branches and loops that differ across the batch."""

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import lax, vmap
from tests.checks import close, refused

A = numpy.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize("out_axis", [0, 1, -1, -2])
@pytest.mark.parametrize("in_axis", [0, 1, 2, -1, -3])
def test_axes(in_axis, out_axis):
    want = numpy.stack([m.sum(axis=0) for m in numpy.moveaxis(A, in_axis, 0)], out_axis)
    close(vmap(lambda m: np.sum(m, axis=0), in_axis, out_axis)(A), want)


def test_axes_are_prefixes_of_pytrees(run):
    def f(params, pair):
        return {"sum": params["w"] + pair[0] * pair[1], "same": params["b"] * 2}

    mapped = vmap(f, [{"w": 1, "b": None}, 0], {"sum": 1, "same": None})
    found = run(mapped)({"w": A[0], "b": 3.0}, (A[1].T, A[0, 0]))
    close(found, {"sum": A[0] + A[1] * A[0, 0], "same": 6})


def test_keywords_are_mapped_over_their_first_axis(run):
    close(run(vmap(lambda x, *, y: x + y, in_axes=1))(A[0], y=A[1].T), (A[0] + A[1]).T)


def test_unmapped_arguments_may_be_anything_and_have_values():
    f = lambda x, name, k: getattr(np, name)(x) if k > 0 else x
    close(vmap(f, (0, None, None))(A, "sum", np.array(1)), A.sum(axis=(1, 2)))


def test_results_that_do_not_vary_are_repeated(run):
    close(run(vmap(lambda x: (1.0, np.arange(3), None)))(A), ([1, 1], [[0, 1, 2]] * 2, None))
    close(run(vmap(lambda x: x, None, axis_size=2))(5.0), [5, 5])


def test_nested_maps_give_an_outer_product(run):
    outer = vmap(vmap(np.multiply, (None, 0)), (0, None))
    close(run(outer)(A[0, 0], A[1, :, 0]), numpy.outer(A[0, 0], A[1, :, 0]))


def test_an_empty_batch(run):
    def f(x):
        y = lax.while_loop(lambda v: v[0] < 9, lambda v: v + 1, x)
        return lax.cond(y[0] > 0, np.sum, np.max, y) + x[np.argmax(x)] + x @ x

    close(run(vmap(f))(numpy.zeros((0, 3))), numpy.zeros(0))


def test_each_loop_stops_on_its_own(run):
    def collatz(n):
        step = lambda s: (np.where(s[0] % 2 == 0, s[0] // 2, 3 * s[0] + 1), s[1] + 1)
        return lax.while_loop(lambda s: s[0] != 1, step, (n, 0))[1]

    close(run(vmap(vmap(collatz)))(numpy.array([[1, 6], [27, 2]])), [[0, 8], [111, 1]])


def test_a_finished_loop_does_not_raise(run):
    table = np.array([1.0, 2.0, 4.0])
    total = lambda start: lax.fori_loop(start, 3, lambda i, s: s + table[i], 0.0)
    close(run(vmap(total))(numpy.array([0, 2, 3, 50])), [7, 4, 0, 0])


def test_an_untaken_branch_does_not_hang(run):
    count_down = lambda n: lax.while_loop(lambda k: k != 0, lambda k: k - 1, n)
    f = lambda n: lax.cond(n >= 0, count_down, lambda n: n, n)
    close(run(vmap(f))(numpy.array([3, -1, 0])), [0, -1, 0])


def test_an_untaken_branch_does_not_raise_from_inside_a_loop_or_a_derivative(run):
    table = np.array([1.0, 2.0, 4.0])
    looped = lambda i, x: lax.fori_loop(0, 2, lambda k, s: s * table[i + k], x)
    f = lambda x, i: lax.cond(i < 2, looped, lambda i, x: -x, i, x)
    close(run(vmap(funcarr.value_and_grad(f), (None, 0)))(1.0, np.array([1, 9])), ([8, -1],) * 2)


def test_a_taken_branch_still_raises(run):
    table = np.arange(3.0)
    with pytest.raises(IndexError):
        run(vmap(lambda i: lax.cond(i > 0, lambda: table[i], lambda: 0.0)))(np.array([0, 7]))


def test_unequal_sizes(run):
    with refused(ValueError, "args[0] has size 2", "(2, 3, 4)", "args[1]['k'] has size 3"):
        run(vmap(lambda x, p: x))(A, {"k": A[0]})
    with refused(ValueError, "axis_size is 5"):
        run(vmap(np.sin, axis_size=5))(A)


def test_bad_axes():
    with refused(ValueError, "axis 0 of args[1]", "()", "None"):
        vmap(np.add)(A, 1.0)
    with refused(ValueError, "axis 3", "(2, 3, 4)"):
        vmap(np.sin, 3)(A)
    with refused(ValueError, "in_axes=(0, 0, 0)"):
        vmap(np.add, (0, 0, 0))(A, A)
    with refused(TypeError, "in_axes", "0.5"):
        vmap(np.sin, 0.5)(A)
    with refused(ValueError, "axis_size"):
        vmap(np.sin, None)(A)
    with refused(ValueError, "axis_size", "-1"):
        vmap(np.sin, None, axis_size=-1)(A)
    with refused(ValueError, "out_axes", "varies"):
        vmap(np.sin, out_axes=None)(A)
    with refused(ValueError, "3 in out_axes"):
        vmap(np.sin, out_axes=3)(A)


def test_python_if_on_a_mapped_value():
    with refused(funcarr.TracerValueError, "`vmap`", "lax.cond"):
        vmap(lambda x: x if x > 0 else -x)(A[0, 0])
