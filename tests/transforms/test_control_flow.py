"""`scan`, `while_loop`, `fori_loop`, `cond` and `switch`: their options and their refusals."""

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import grad, lax
from funcarr.test_util import check_grads
from tests.checks import close, refused

X = numpy.array([1.0, 2.0, 3.0])


def running(total, x):
    return total + x, total


def test_scan_in_both_directions(run):
    close(run(lambda x: lax.scan(running, 0.0, x))(X), (6, [0, 1, 3]))
    close(run(lambda x: lax.scan(running, 0.0, x, reverse=True, unroll=2))(X), (6, [5, 3, 0]))


def test_scan_of_pytrees(run):
    def step(carry, row):
        return {"b": carry["a"], "a": carry["b"] + row[0]}, (row[1]["k"] * carry["a"], None)

    found = run(lambda x: lax.scan(step, {"a": 1.0, "b": 0.0}, (x, {"k": -x})))(X)
    close(found, ({"a": 4, "b": 3}, ([-1, -2, -9], None)))


def test_scan_without_rows_carry_or_steps(run):
    close(run(lambda x: lax.scan(lambda c, _: (2 * c, c), x, length=3))(1.0), (8, [1, 2, 4]))
    close(run(lambda x: lax.scan(lambda _, v: (None, -v), None, x))(X), (None, -X))
    assert run(lambda x: lax.scan(lambda c, v: (c, None), (), x))(X) == ((), None)
    empty = lambda c: lax.scan(running, c, np.zeros((0, 3)))
    close(run(empty)(X), (X, numpy.zeros((0, 3))))
    close(run(grad(lambda c: np.sum(empty(c)[0])))(X), [1, 1, 1])


@pytest.mark.parametrize("reverse", [False, True])
def test_derivatives_of_carries_that_swap_count_reset_and_stand_still(reverse):
    def f(a, w, xs):
        def step(carry, x):
            n, a, b, c, fixed, _ = carry
            return (n + 1, b, c, np.sin(a * w) * n + x * fixed, fixed, x), (a, x, w, n)

        return lax.scan(step, (0, a, 0.5, 0.0, w, a), xs, reverse=reverse)

    check_grads(f, (0.3, 0.7, numpy.linspace(0, 1, 5)), order=2)


def test_scan_saves_neither_its_constants_nor_copies_of_its_rows():
    def loss(w, xs):
        return np.sum(lax.scan(lambda h, x: (np.tanh((2 * w) @ h + x), None), xs[0], xs)[0])

    program = funcarr.make_jaxpr(grad(loss))(numpy.ones((7, 7)), numpy.ones((100, 7)))
    made = [t for e in program.equations for t in program.types_of(e.outputs)]
    assert sum(t.size for t in made if t.shape[:1] == (100,)) <= 2 * 100 * 7


def test_while_loop(run):
    def newton(a):
        return lax.while_loop(lambda x: abs(x * x - a) > 1e-14, lambda x: (x + a / x) / 2, a)

    close(run(newton)(2.0), 2**0.5)
    close(run(newton)(1.0), 1)
    close(run(funcarr.jacfwd(newton))(4.0), 0.25)


def test_reverse_mode_passes_a_while_loop_that_it_need_not_enter(run):
    def f(x):
        return x * lax.while_loop(lambda n: n < x, lambda n: n + 1, 0.0)

    close(run(grad(f))(2.5), 3)


def test_fori_loop_with_a_bound_that_plain_grad_can_see():
    close(grad(lambda x: lax.fori_loop(0, x.astype(int), lambda i, v: v * x, 1.0))(3.0), 27)


def test_the_counter_has_the_dtype_of_its_bounds(run):
    last = lambda n: lax.fori_loop(0, n, lambda i, _: i, np.zeros((), "i4"))
    assert run(last)(numpy.int32(3)).dtype == "i4"


@pytest.mark.parametrize("pred", [True, False, 2, 0.0, numpy.array([True])])
def test_cond(run, pred):
    def f(pred, x, k):
        return lax.cond(pred, lambda a, b: {"y": a * b}, lambda a, b: {"y": a - k}, x, 2.0)

    close(run(f)(pred, X, 5.0), {"y": 2 * X if pred else X - 5})


def test_cond_operands(run):
    close(run(lambda x: lax.cond(x > 0, np.negative, np.sin, operand=x))(2.0), -2)
    close(run(lambda x: lax.cond(x > 0, lambda _: x, lambda _: -x, None))(-2.0), 2)
    assert run(lambda x: lax.cond(x > 0, lambda: None, lambda: None))(1.0) is None


def test_only_the_taken_branch_can_raise(run):
    table = np.asarray(X)
    f = run(lambda i: lax.cond(i < 3, lambda i: table[i], lambda i: -1.0, i))
    close((f(1), f(7)), (2, -1))


def test_a_loop_that_does_not_run_cannot_raise(run):
    table = np.asarray(X)
    f = run(lambda i, n: lax.fori_loop(0, n, lambda _, s: (s[0], table[s[0]]), (i, 0.0)))
    close(f(7, 0), (7, 0))


def test_switch_clips_its_index(run):
    f = run(lambda i, x: lax.switch(i, [np.negative, np.square, lambda x: 7.0], x))
    close(tuple(f(i, 3.0) for i in (-4, 0, 1, 2, 9)), (-3, -3, 9, 7, 7))
    close(funcarr.vmap(grad(f, 1), (0, None))(np.arange(-1, 4), 3.0), [-1, -1, 6, 0, 0])


LOOPS = {
    "scan": lambda step, init: lax.scan(lambda c, _: (step(c), None), init, length=2),
    "while_loop": lambda step, init: lax.while_loop(lambda c: False, step, init),
    "fori_loop": lambda step, init: lax.fori_loop(0, 2, lambda i, c: step(c), init),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_carry_that_changes_type(run, name):
    loop = lambda step, init: run(lambda init: LOOPS[name](step, init))(init)
    with refused(TypeError, name, "carry['v']", "float64[3]", "float64[2]"):
        loop(lambda c: {"v": c["v"][1:]}, {"v": X})
    with refused(TypeError, name, "int64[3]", "float64[3]"):
        loop(lambda c: c / 2, numpy.arange(3))
    with refused(TypeError, name, "float64[]", "float64[3]"):
        loop(lambda c: c + X, 0.0)
    with refused(TypeError, name, "structure"):
        loop(lambda c: (c, c), X)


def test_bad_loops():
    with refused(ValueError, "(3,)", "(2,)"):
        lax.scan(running, 0.0, (X, X[:2]))
    with refused(ValueError, "length=4", "(3,)"):
        lax.scan(running, 0.0, X, length=4)
    with refused(ValueError, "length=None"):
        lax.scan(running, 0.0)
    with pytest.raises(TypeError, match="integer"):
        lax.scan(running, 0.0, X, length=3.5)
    with refused(TypeError, "pair"):
        lax.scan(lambda c, x: c + x, 0.0, X)
    with refused(TypeError, "bool[3]", "any"):
        lax.while_loop(lambda c: c < 5, lambda c: c + 1, X)
    with refused(TypeError, "float64[]"):
        lax.fori_loop(0, 2.5, lambda i, c: c, 0.0)
    with refused(funcarr.TracerValueError, "`scan`", "lax.cond"):
        lax.scan(lambda c, x: (c if x else -c, None), 0.0, X)


def test_bad_branches():
    with refused(TypeError, "float64[3]", "float64[]"):
        lax.cond(True, np.sum, np.sin, X)
    with refused(TypeError, "float32[3]", "float64[3]"):
        lax.cond(True, lambda x: x.astype("f4"), np.sin, X)
    with refused(TypeError, "branches"):
        lax.cond(True, lambda x: (x, x), np.sin, X)
    with refused(TypeError, "bool[3]"):
        lax.cond(X > 1, np.sin, np.cos, X)
    with refused(ValueError, "at least one"):
        lax.switch(0, [])


@pytest.mark.parametrize("kind", [int, np.asarray])
def test_a_known_index_raises_only_in_code_that_runs(run, kind):
    i, x = kind(7), np.asarray(X)
    for use in (lambda v: v[i], lambda v: v.at[i].set(0.0).sum()):
        branch = run(lambda v, flag, use=use: lax.cond(flag, use, np.sum, v))
        loop = run(lambda v, n, use=use: lax.fori_loop(0, n, lambda _, c: c + use(v), 1.0))
        close((branch(x, False), grad(branch)(x, False), loop(x, 0)), (6, [1, 1, 1], 1))
        for f, argument in ((branch, True), (loop, 1)):
            with refused(IndexError, "index 7", "size 3"):
                f(x, argument)
    close(run(lambda v: lax.cond(v.size > 0, lambda: v[0], lambda: 5.0))(np.zeros(0)), 5)
