"""`debug_nans` names what made a NaN that matters, and is quiet about the rest."""

import threading

import numpy as onp
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import debug_nans, grad, jit, lax, vmap

X = onp.array([-1.0, 0.0, 4.0])


def complaint(function, *args):
    """The part of the error that names the cause."""
    with pytest.raises(FloatingPointError) as caught, debug_nans():
        function(*args)
    return str(caught.value).partition("\nIt reached")[0]


def quietly(function, *args):
    with debug_nans():
        result = funcarr.tree.map(onp.asarray, function(*args))
    onp.testing.assert_allclose(result, function(*args), rtol=1e-12)


def in_scan(f):
    return lambda x: lax.scan(lambda total, row: (total + f(row), None), 0.0, x[None])[0]


def in_while(f):
    step = lambda x: lambda c: (c[0] + 1, c[1] + f(np.asarray(x)))
    return lambda x: lax.while_loop(lambda c: c[0] < 2, step(x), (0, 0.0))[1]


def disabled(f):
    return funcarr.disable_jit()(jit(in_scan(f)))


def with_pauses(f):
    return lambda x: sum(f(x) if x.sum() + k > -99 else 0 for k in range(5))


WRAPPERS = {
    "plain": lambda f: lambda x: f(np.asarray(x)),
    "jit": jit,
    "nested jit": lambda f: jit(jit(f)),
    "vmap": lambda f: lambda x: vmap(f)(np.stack([x, x])).sum(),
    "scan": in_scan,
    "while_loop": in_while,
    "fori_loop": lambda f: lambda x: lax.fori_loop(0, 2, lambda i, s: s + f(np.asarray(x)), 0.0),
    "cond": lambda f: lambda x: lax.cond(x[2] > 0, f, np.sum, x),
    "checkpoint": lambda f: lambda x: funcarr.checkpoint(f)(np.asarray(x)),
    "jit of scan": lambda f: jit(in_scan(f)),
    "disable_jit": disabled,
    "pauses": lambda f: lambda x: with_pauses(f)(np.asarray(x)),
}
everywhere = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)


def bad_value(x):
    masked = np.where(x > 0, np.sqrt(x), 0.0)
    guilty = np.log(x - 0.5)
    return np.sum(np.exp(masked + guilty))


def bad_slope(x):
    masked = np.where(x > 0, np.log(x), 0.0)
    guilty = np.sqrt(x * x)
    return np.sum(masked + guilty)


def harmless(x):
    return np.sum(np.where(x > 0, np.sqrt(x) + np.log(x), 0.0) + np.exp(-1 / (x * x))[2])


@everywhere
def test_forward(wrap):
    for function in (wrap(bad_value), grad(wrap(bad_value))):
        message = complaint(function, X)
        assert message.startswith("`log` made a NaN in the forward pass")
        assert message.endswith("guilty = np.log(x - 0.5)") and __file__ in message


@everywhere
@pytest.mark.parametrize("outer", [lambda f: f, jit], ids=["eager", "jit"])
def test_backward(wrap, outer):
    if outer is jit and wrap is WRAPPERS["pauses"]:
        outer = funcarr.disable_jit()
    message = complaint(outer(grad(wrap(bad_slope))), X)
    assert message.startswith("the derivative of `sqrt`") and "backward pass" in message
    assert message.endswith("guilty = np.sqrt(x * x)")


@everywhere
def test_masked_values_pass(wrap):
    with debug_nans():
        value, slope = float(wrap(harmless)(X)), onp.asarray(grad(wrap(harmless))(X))
    scale = value / (2 + onp.log(4) + 3 * onp.exp(-1 / 16))
    onp.testing.assert_allclose(slope, [0, 0, scale * (0.5 + 3 * onp.exp(-1 / 16) / 32)])


def test_other_derivatives():
    assert "forward-mode" in complaint(funcarr.jacfwd(bad_slope), X)
    assert "forward-mode" in complaint(funcarr.jvp, bad_slope, (X,), (X,))
    assert "backward pass" in complaint(funcarr.jacrev(bad_slope), X)
    assert complaint(funcarr.hessian(bad_slope), X).endswith("np.sqrt(x * x)")
    with debug_nans():
        _, pullback = funcarr.vjp(bad_slope, X)
        with pytest.raises(FloatingPointError, match=r"derivative of `sqrt`.*backward pass"):
            pullback(1.0)


def test_a_custom_backward_rule_is_named_by_its_own_line():
    @funcarr.custom_vjp
    def f(x):
        return x

    def backward(x, ct):
        return (ct / x,)

    f.defvjp(lambda x: (x, x), backward)
    message = complaint(grad(f), 0.0)
    assert "backward pass" in message and message.endswith("return (ct / x,)")


def test_what_was_compiled_or_planned_before_is_kept_apart():
    jitted, gradient = jit(bad_value), grad(bad_slope)
    for _ in range(4):
        jitted(np.asarray(X)), gradient(X)
    assert complaint(jitted, np.asarray(X)).endswith("np.log(x - 0.5)")
    assert complaint(gradient, X).endswith("np.sqrt(x * x)")
    assert onp.isnan(jitted(X)) and onp.isnan(gradient(X)[1])


def test_equal_programs_from_different_lines_are_kept_apart():
    first = lambda x: np.sqrt(x)
    second = lambda x: np.sqrt(x)
    for wrap in (grad, lambda f: grad(lambda x: in_scan(f)(np.asarray(x)))):
        assert "first =" in complaint(wrap(first), 0.0)
        assert "second =" in complaint(wrap(second), 0.0)


def test_a_jitted_library_function_is_blamed_on_each_caller():
    log = jit(np.log)
    assert "log(-1.0)" in complaint(lambda: log(-1.0))
    assert "log(-2.0)" in complaint(lambda: log(-2.0))


@pytest.mark.parametrize(
    "mask",
    [
        lambda y: y[2],
        lambda y: y[np.array([2, 2])],
        lambda y: y.at[:2].set(0.0),
        lambda y: y.at[np.array([0, 1])].set(0.0),
        lambda y: np.nansum(y[::2]),
        lambda y: np.max(y[1:]),
        lambda y: np.exp(y[1:]),
        lambda y: np.cumsum(y[::-1])[0],
        lambda y: (np.stack([y, y], 1) @ np.ones((2, 2)))[2],
        lambda y: np.isnan(y),
        lambda y: vmap(lambda v: lax.cond(v > 0, np.sin, np.zeros_like, v))(y),
    ],
)
def test_ways_to_mask(mask):
    quietly(lambda x: mask(np.log(x)), np.asarray(X))
    quietly(jit(lambda x: mask(np.log(x)), backend="numpy"), X)


@pytest.mark.parametrize(
    "mix",
    [
        lambda y: y[1],
        lambda y: y.sum(1)[1],
        lambda y: y.T[:, 1].cumsum(),
        lambda y: (y @ np.ones((2, 2)))[1],
        lambda y: np.einsum("ij,jk->ki", y, np.ones((2, 3)))[:, 1],
        lambda y: np.zeros((2, 2)).at[np.array([1, 0])].add(y)[0],
        lambda y: np.linalg.cholesky(y[:, :, None] * np.eye(2))[1],
        lambda y: lax.scan(lambda c, row: (c, 2 * row), 0, y)[1][1],
        lambda y: grad(lambda z: z[:2] @ y[0] + z[1:] @ y[1])(np.ones(3))[2],
    ],
)
def test_blame_follows_each_element(mix):
    def f(x):
        earlier = np.sqrt(x)
        return mix(np.stack([earlier, np.log(x)]))

    assert complaint(jit(f), -onp.ones(2)).startswith("`log`")


def test_the_first_cause_is_named():
    def f(x):
        large = np.exp(x)
        return large / large

    assert complaint(jit(f), 1000.0).startswith("`exp` made an infinity")


def test_given_values_are_innocent_until_turned_into_nan():
    scores = np.array([-np.inf, 1.0])
    quietly(jit(funcarr.nn.softmax), scores)
    quietly(jit(lambda x: np.where(x > 0, x, -np.inf) * 2), X)
    quietly(jit(lambda x: np.sum(x + 1)), np.array([np.nan, 1.0]))
    assert complaint(jit(lambda x: x - x), scores).startswith("`subtract` made a NaN")


@pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["eager", "jit"])
def test_a_distribution_outside_its_domain(wrap):
    stats, ones = funcarr.scipy.stats, np.ones(2)
    density = wrap(lambda x, scale: stats.expon.logpdf(x, scale=scale))
    assert "stats.expon.logpdf" in complaint(density, ones, -ones)
    assert complaint(density, -ones, ones).startswith("`funcarr.scipy.stats` made an infinity")
    assert complaint(lambda: density(ones, np.sqrt(-ones))).startswith("`sqrt`")
    quietly(density, ones, np.nan * ones)


def test_plain_operations_raise_when_read():
    with debug_nans():
        roots = np.sqrt(np.asarray(X))
        assert np.where(roots > 0, roots, 0).tolist() == [0, 0, 2]
        for read in (onp.asarray, str, lambda y: float(y.sum()), jit(lambda y: y + 1)):
            with pytest.raises(FloatingPointError, match=r"roots = np\.sqrt"):
                read(roots)
        with pytest.raises(FloatingPointError, match=r"roots = np\.sqrt"):
            jit(lambda: roots + 1)()
    assert onp.isnan(roots[0])


def test_it_is_scoped_to_its_block_and_thread():
    results = []
    with debug_nans():
        thread = threading.Thread(target=lambda: results.append(float(jit(np.log)(-1.0))))
        thread.start(), thread.join()
        with debug_nans(False):
            results.append(float(np.log(-1.0)))
    assert onp.isnan(results).tolist() == [True, True]
    with pytest.raises(RuntimeError, match="around the call of `jit`"):
        jit(debug_nans()(np.sin))(1.0)
