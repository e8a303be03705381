"""Printing, `disable_jit`, `log_compiles`, and the line that made a leaked tracer."""

import numpy as onp
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import debug, disable_jit, grad, jit, lax, log_compiles, vmap


def noisy(x):
    debug.print("{} and {name:.1f}", x, name=2 * x)
    return x * x


@pytest.mark.parametrize("transform", [lambda f: f, jit, grad, lambda f: jit(grad(f))])
def test_print_shows_each_value_once(transform, capsys):
    function = transform(noisy)
    function(1.0), function(2.0)
    assert capsys.readouterr().out == "1.0 and 2.0\n2.0 and 4.0\n"


def test_callback_runs_for_each_example_and_takes_any_keyword():
    seen = []
    note = lambda x, callback: seen.append((int(x["a"]), callback))
    vmap(lambda x: debug.callback(note, {"a": x}, callback="text"))(np.arange(2))
    assert seen == [(0, "text"), (1, "text")]
    with pytest.raises(TypeError, match="format first"):
        debug.print(np.ones(2))


def controlled(x, see):
    def step(carry, row):
        see(row)
        return carry + row.astype(x.dtype), {"before": carry}

    def double(y):
        see(y)
        return y * 2

    total, rows = lax.scan(step, 0.0, x, reverse=True)
    total = lax.while_loop(lambda y: y < 20, double, total)
    total = lax.fori_loop(1, 3, lambda i, y: double(y) + i, total)
    total = lax.cond(total > 0, double, np.sin, total)
    return lax.switch(7, [np.sin, double], total) + rows["before"] @ x


def test_disable_jit_shows_values_and_gives_the_same_results():
    x, seen = onp.array([1, 2, 3], "f4"), []
    function = jit(controlled, static_argnums=1, backend="numpy")
    ignore = lambda y: None
    expected, slope = function(x, ignore), grad(function)(x, ignore)
    with disable_jit():
        result = function(x, lambda y: seen.append(float(y)))
        onp.testing.assert_allclose(grad(function)(x, ignore), slope)
        onp.testing.assert_allclose(vmap(lambda v: function(v, ignore))(x[None]), [expected])
    assert seen == [3, 2, 1, 6, 12, 24, 49, 100, 200]
    assert result == expected and result.dtype == expected.dtype == np.float32


def test_disable_jit_bypasses_compiled_code_and_keeps_numbers_weak():
    calls = []
    function = jit(lambda x, k: calls.append(k.ndim) or x * (k + 1))
    x = np.ones(2, np.float32)
    function(x, 2.0), function(x, 2.0)
    with disable_jit():
        assert function(x, 2.0).dtype == np.float32
        assert jit(lambda k: x * np.asarray(k))(2.0).dtype == np.float64
        assert lax.scan(lambda c, row: (c, row), 0, np.zeros((0, 2)))[1].shape == (0, 2)
        with pytest.raises(TypeError, match="must keep its shape"):
            lax.fori_loop(0, 2, lambda i, y: y[1:], x)
    function(x, 2.0)
    assert len(calls) == 2


def test_log_compiles_names_what_differs_from_the_nearest_signature(caplog):
    def f(params, scale, mode="a"):
        return params["w"].sum() * scale

    jitted = jit(f, static_argnames="mode", backend="numpy")
    with log_compiles() as messages:
        jitted({"w": np.ones(2)}, 1.0, mode="a")
        jitted({"w": np.ones(2)}, 2.0, mode="a")
        jitted({"w": np.ones(3)}, 1, mode="a")
        jitted({"w": np.ones(2)}, 1.0, mode="b")
        jitted({"w": np.ones(2), "b": 1}, 1.0, mode="b")
        jitted({"b": 1, "w": np.ones(2)}, 1.0, mode="b")
        jit(f, backend="numpy")({"w": np.ones(2)}, 1.0)
    jitted({"w": np.ones(9)}, 1.0)
    reasons = [[line.strip() for line in message.splitlines()[1:-1]] for message in messages]
    assert reasons[:4] == [
        [],
        [
            "params['w'] was float64[2], and is float64[3]",
            "scale was a Python float, and is a Python int",
        ],
        ["mode was the static 'a', and is the static 'b'"],
        ["params['b'] was not passed, and is a Python int"],
    ]
    assert "structure" in reasons[4][0] and "anew" in reasons[5][0]
    assert messages[2].endswith('jitted({"w": np.ones(2)}, 1.0, mode="b")')
    assert caplog.messages == messages


@pytest.mark.parametrize(
    "transform",
    [jit, grad, lambda f: lambda x: vmap(f)(x[None]), lambda f: lambda x: lax.cond(True, f, f, x)],
)
def test_a_leak_names_its_line(transform):
    kept = []

    def f(x):
        y = np.sin(x)
        kept.extend([x, y * 3])
        return y

    f.__code__ = f.__code__.replace()  # a function that has not been called before
    transform(f)(np.array(1.0))
    with pytest.raises(funcarr.LeakedTracerError, match=r"made at .*y \* 3"):
        kept[1] + 1
    with pytest.raises(funcarr.LeakedTracerError, match=r"argument in the call at .*test_tools"):
        kept[0] + 1


def test_a_late_leak_is_named_on_the_next_call():
    kept = []
    gradient = grad(lambda x: kept.append(x * 5) or x)
    for _ in range(4):
        gradient(1.0)
    with pytest.raises(funcarr.LeakedTracerError, match="the next will note them"):
        kept[-1] + 1
    gradient(1.0)
    with pytest.raises(funcarr.LeakedTracerError, match=r"made at .*x \* 5"):
        kept[-1] + 1
