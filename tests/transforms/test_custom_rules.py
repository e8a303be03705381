"""`custom_jvp`, `custom_vjp`, `checkpoint`, and derivatives as linear maps."""

import functools

import numpy
import pytest
import scipy.special

import funcarr
import funcarr.numpy as np
from funcarr import checkpoint, custom_jvp, custom_vjp, grad, jacfwd, jit, lax, vmap
from funcarr.core.interpret import interpret
from tests.checks import close, refused


@custom_jvp
def sine(x):
    return np.sin(x)


@sine.defjvp
def _(primals, tangents):  # on purpose twice the true slope
    return sine(primals[0]), 2 * sine(primals[0] + numpy.pi / 2) * tangents[0]


@custom_vjp
def cosine(x):
    return np.cos(x)


cosine.defvjp(lambda x: (cosine(x), cosine(x + numpy.pi / 2)), lambda s, g: (2 * s * g,))

MODES = [grad, jacfwd]


@pytest.mark.parametrize("inner", MODES)
@pytest.mark.parametrize("outer", MODES)
def test_rules_hold_to_second_order_in_any_mode(run, inner, outer):
    close(run(inner(sine))(0.3), 2 * numpy.cos(0.3))
    close(run(inner(cosine))(0.3), -2 * numpy.sin(0.3))
    close(run(outer(inner(sine)))(0.3), -4 * numpy.sin(0.3))
    close(run(outer(inner(cosine)))(0.3), -4 * numpy.cos(0.3))


@pytest.mark.parametrize("f", [sine, cosine])
def test_rules_hold_inside_other_transforms(run, f):
    x = np.array([0.3, 0.8])
    want = vmap(grad(f))(x)
    routes = [
        vmap(f),
        lambda x: lax.scan(lambda c, v: (c, f(v)), None, x)[1],
        vmap(lambda v: lax.cond(v > 0, f, np.log, v)),
        lambda x: lax.while_loop(lambda s: s[0] < 1, lambda s: (s[0] + 1, f(s[1])), (0, x))[1],
        checkpoint(f),
    ]
    for route in routes:
        close(run(grad(lambda x, route=route: np.sum(route(x))))(x), want)


def test_a_jitted_function_is_traced_again_for_a_deeper_derivative():
    f = jit(sine)
    outer = jit(lambda x: f(x))
    close(f(0.3), numpy.sin(0.3))
    close(outer(0.3), numpy.sin(0.3))
    close(grad(outer)(0.3), 2 * numpy.cos(0.3))
    close(grad(grad(outer))(0.3), -4 * numpy.sin(0.3))


def test_nondiff_arguments_keywords_and_pytrees(run):
    @functools.partial(custom_vjp, nondiff_argnums=(0,))
    def scaled(function, pair, k=2):
        return function(pair["a"]) * pair["b"] * k

    backward = lambda function, _, g: ({"a": function(g), "b": None}, None)
    scaled.defvjp(lambda *args: (scaled(*args), None), backward)
    found = run(grad(lambda pair: scaled(np.exp, pair=pair)))({"a": 1.0, "b": 2.0})
    close(found, {"a": numpy.e, "b": 0})


def test_what_the_function_closes_over_is_differentiated(run):
    def f(x, k):
        g = custom_jvp(lambda x: k * k * x)
        g.defjvps(lambda t, y, x: 10 * t)
        return g(x)

    close(run(grad(f, (0, 1)))(2.0, 3.0), (10, 12))


def test_plain_grad_lets_rules_use_numpy_and_branches():
    @custom_vjp
    def j0(x):
        return scipy.special.j0(numpy.asarray(x))

    def backward(x, g):
        return (-scipy.special.j1(numpy.asarray(x)) * (g if g < 2 else 2),)

    j0.defvjp(lambda x: (j0(x), x), backward)
    for x, scale in (0.5, 1.5), (1.5, 7):
        close(grad(lambda x, k=scale: k * j0(x))(x), -scipy.special.j1(x) * min(scale, 2))


def test_a_backward_rule_keeps_masks(run):
    root = custom_vjp(np.sqrt)
    root.defvjp(lambda x: (np.sqrt(x), np.sqrt(x)), lambda y, g: (g / (2 * y),))
    close(
        run(grad(lambda x: np.sum(np.where(x > 0, root(x), 0))))(np.array([-1.0, 4.0])), [0, 0.25]
    )


@pytest.mark.parametrize("rule", [lambda g: np.clip(g, -1, 1), lambda g: g + 1, lambda g: g * g])
def test_forward_mode_refuses_a_backward_rule_that_is_not_linear(rule):
    def identity(x):
        return x

    f = custom_vjp(identity)
    f.defvjp(lambda x: (x, None), lambda _, g: (rule(g),))
    close(grad(lambda x: np.sum(np.where(x > 0, 3 * f(x), 0)))(np.ones(1)), [rule(3.0)])
    with refused(TypeError, "identity", "linear"):
        jacfwd(f)(1.0)


@pytest.mark.parametrize(
    "wrong, kind, words",
    [
        (lambda t: (t, t), TypeError, "structure"),
        (lambda t: t[:1], ValueError, "float64[1]"),
        (lambda t: t.astype(np.float32), TypeError, "float32"),
    ],
)
def test_a_wrong_rule_is_named(wrong, kind, words):
    def doubled(x):
        return 2 * x

    forward, reverse = custom_jvp(doubled), custom_vjp(doubled)
    forward.defjvp(lambda xs, ts: (2 * xs[0], wrong(ts[0])))
    reverse.defvjp(lambda x: (2 * x, None), lambda _, g: (wrong(g),))
    for f in forward, reverse:
        with refused(kind, "doubled", words):
            grad(lambda x, f=f: np.sum(f(x)))(np.ones(2))


def test_checkpoint_saves_only_the_operands(run):
    f = lambda x: np.sum(np.sin(np.sin(np.sin(x))))
    x = np.linspace(0, 1, 5)
    close(run(funcarr.hessian(checkpoint(f)))(x), funcarr.hessian(f)(x))

    def stacked(step):
        loss = lambda x: np.sum(lax.scan(lambda c, _: (step(c), None), x, length=7)[0])
        program = funcarr.make_jaxpr(grad(loss))(x)
        return sum(program.types[v].shape == (7, 5) for e in program.equations for v in e.outputs)

    step = lambda c: np.sin(np.sin(np.sin(c)))
    assert (stacked(step), stacked(checkpoint(step))) == (3, 1)


def test_linear_maps(run):
    a, x, t = numpy.arange(6.0).reshape(2, 3), np.array([1.0, 2.0, 3.0]), np.array([1.0, 0.0, -1.0])
    f = lambda x: np.sin(a @ x)
    close(run(lambda x: funcarr.linearize(f, x)[1](t))(x), funcarr.jvp(f, (x,), (t,))[1])
    close(run(lambda y: funcarr.linear_transpose(lambda x: a @ x, x)(y)[0])(x[:2]), a.T @ [1, 2])
    close(run(lambda x: funcarr.hvp(np.prod, (x,), (t,)))(x), funcarr.hessian(np.prod)(x) @ t)
    close(run(funcarr.elementwise_grad(np.sin))(x), numpy.cos(x))
    with refused(ValueError, "linear", "sin"):
        funcarr.linear_transpose(f, x)


def test_eval_shape_computes_nothing():
    huge = funcarr.ShapeDtypeStruct((10**6, 10**6), np.float32)
    found = funcarr.eval_shape(lambda d, k: {"y": d["x"].sum(0) * k}, {"x": huge}, 2.0)
    assert found == {"y": funcarr.ShapeDtypeStruct((10**6,), np.float32)}


def with_backward_rule(f, rule):
    custom = custom_vjp(f)
    custom.defvjp(lambda x: (f(x), x), lambda x, g: (rule(x, g),))
    return custom


@pytest.mark.parametrize(
    "rule",
    [
        lambda x, g: np.where(x > 0, g, 0),
        lambda x, g: np.where(x > 0, g, np.zeros(3, int)),
        lambda x, g: np.zeros_like(x).at[np.array([1, 2])].add(g[1:]),
        lambda x, g: np.concatenate([np.zeros(1), g[1:]]),
        lambda x, g: sum([g * (x > 0)]),
    ],
)
def test_zeros_keep_a_rule_linear(run, rule):
    x = np.array([-1.0, 2.0, 3.0])
    close(run(jacfwd(with_backward_rule(funcarr.nn.relu, rule)))(x), numpy.diag([0.0, 1, 1]))
    close(run(lambda g: funcarr.linear_transpose(lambda v: rule(x, v), x)(g))(x), ([0, 2, 3],))


def test_masks_pass_through_a_rule_that_clips(run):
    x, clipped = np.array([-1.0, 4.0]), with_backward_rule(np.sqrt, lambda x, g: g.clip(0, 1) / x)
    close(run(grad(lambda x: np.where(x > 0, 5 * clipped(x**0.5), 0).sum()))(x), [0, 1 / 8])
    pushed = with_backward_rule(lambda x: x, lambda x, g: g + 1)
    close(run(grad(lambda x: pushed(x * x)[1]))(x), [-2, 16])


@pytest.mark.parametrize("slope", [lambda t: t * t, lambda t: 1 / t, np.sin])
def test_a_forward_rule_that_is_not_linear_is_explained(slope):
    f = custom_jvp(lambda x: x)
    f.defjvp(lambda xs, ts: (xs[0], slope(ts[0])))
    with refused(NotImplementedError, "linear in its tangents"):
        grad(f)(1.0)


def test_custom_gradient_takes_the_pullback_that_the_function_returns(run):
    f = funcarr.custom_gradient(lambda x, y: (x * y, lambda g: (10 * g * y, g * x)))
    close(run(funcarr.value_and_grad(f, (0, 1)))(2.0, 3.0), (6, (30, 2)))
    close(run(vmap(jacfwd(f), (None, 0)))(2.0, np.array([1.0, 3.0])), [10, 30])


def test_a_kept_pullback_is_differentiated_through_the_rules_that_it_calls():
    double = funcarr.custom_vjp(lambda x: 2 * x)
    double.defvjp(lambda x: (2 * x, None), lambda _, ct: (7 * ct,))
    square = funcarr.custom_vjp(lambda x: x * x)
    square.defvjp(lambda x: (x * x, x), lambda x, ct: (double(ct) * x,))
    _, pullback = funcarr.vjp(square, 3.0)
    assert pullback(1.0) == (6,)
    assert funcarr.grad(lambda ct: pullback(ct)[0])(1.0) == 21
    double.defvjp(lambda x: 1 / 0, None)  # a rule that refuses is no obstacle to one derivative
    assert funcarr.vjp(square, 3.0)[1](1.0) == (6,)


def as_interpreted(f, *examples):
    """`f` by way of a program that was traced outside any derivative."""
    program = funcarr.make_jaxpr(f)(*examples)
    return lambda *xs: interpret(program, map(np.asarray, xs))[0]


@pytest.mark.parametrize("f", [sine, cosine])
@pytest.mark.parametrize(
    "route",
    [
        lambda f: f,
        jit,
        checkpoint,
        lambda f: lambda x: vmap(lambda v: lax.cond(v > 0, f, np.log, v))(x[None])[0],
        lambda f: lambda x: lax.fori_loop(0, 1, lambda _, v: f(v), x),
    ],
)
def test_a_program_keeps_its_rules_to_any_order(f, route):
    x, interpreted = np.array(0.3), as_interpreted(route(f), np.array(1.0))
    for _ in range(3):
        f, interpreted = grad(f), grad(interpreted)
        close(interpreted(x), f(x))


def test_a_program_keeps_its_checkpoints():
    assert "checkpoint" in str(funcarr.make_jaxpr(checkpoint(np.sin))(1.0))


def test_a_rule_in_a_kept_program_reads_what_it_closes_over():
    def scale_gradient(x, k):
        scale = 2 * k
        f = custom_vjp(lambda x: x)
        f.defvjp(lambda x: (x, None), lambda _, g: (scale * g,))
        return f(x)

    close(grad(as_interpreted(scale_gradient, np.array(1.0), np.array(1.0)))(1.0, 3.0), 6)


def test_a_kept_pullback_sees_a_rule_that_has_changed():
    slopes, inner, outer = [5.0], custom_jvp(lambda x: x), custom_vjp(lambda x: x)
    inner.defjvp(lambda xs, ts: (xs[0], slopes[-1] * ts[0]))
    outer.defvjp(lambda x: (x, None), lambda _, g: (inner(g),))
    for slope in (2.0, 3.0):
        slopes.append(slope)
        pullback = funcarr.vjp(outer, 1.0)[1]
        close(grad(lambda g, pullback=pullback: pullback(g)[0])(1.0), slope)


def test_under_jit_a_function_gets_the_arguments_that_it_would_get_outside():
    f = custom_jvp(lambda x, n, how: getattr(np, how)(x * len(range(n))) * isinstance(n, int))
    close(jit(lambda x: f(x, 3, "square"))(2.0), 36)
    close(jit(lambda x: checkpoint(lambda: (x, "label"))()[0] * np.float32(2))(2.0), 4)


def test_a_rule_that_is_traced_late_sees_the_variables_of_its_own_line():
    def scaled(x):
        for k in (2.0, 3.0):
            f = custom_jvp(lambda x: x)
            f.defjvp(lambda xs, ts: (xs[0], k * ts[0]))  # noqa: B023
            x = f(x)
        return x

    close(grad(as_interpreted(scaled, np.array(1.0)))(1.0), 6)


def test_what_only_a_derivative_would_refuse_works_under_jit():
    keyed, sized = custom_jvp(lambda x, *, k: x * k), custom_jvp(lambda x: (x, len(x), "label"))
    close(jit(lambda x: keyed(x, k=2))(1.0), 2)
    close(jit(lambda x: np.zeros(sized(x)[1]))(np.ones(3)), [0, 0, 0])
    with pytest.raises(TypeError, match="keyword-only"):
        grad(as_interpreted(lambda x: keyed(x, k=2), np.array(1.0)))(1.0)


def test_custom_gradient_takes_keywords_outside_derivatives_too():
    f = funcarr.custom_gradient(lambda x, k: (k * x, lambda g: (7 * g, None)))
    assert f(2.0, k=3.0) == 6.0
    assert funcarr.grad(f)(2.0, k=3.0) == 7.0
