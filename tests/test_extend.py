"""Primitives that users declare."""

import numpy as onp
import pytest

import funcarr.numpy as np
from funcarr import debug_nans, extend, grad, jit, vmap
from funcarr.test_util import check_grads
from tests.checks import close

X = onp.array([[1.0, 2.0, 2.0], [0.0, 3.0, 4.0]])


def declare(name='len"gth %0\n', **changes):
    fields = {
        "type_rule": lambda x, power=1: x.with_shape(()),
        "evaluate": lambda x, power=1: onp.linalg.norm(x) ** power,
        "jvp": [lambda t, y, x, power=1: power * y * (x @ t) / (x @ x)],
    }
    return extend.Primitive(name, **fields | changes)


def test_a_minimal_declaration_works_under_every_transform():
    length = declare()
    assert length([3.0, 4.0]) == 5 and length(X[0], power=2) == 9
    onp.testing.assert_allclose(jit(vmap(length))(X), [3, 5])
    onp.testing.assert_allclose(jit(vmap(grad(length)))(X), X / [[3], [5]])
    onp.testing.assert_allclose(vmap(vmap(length))(X[None]), [[3, 5]])
    check_grads(lambda x: vmap(length)(x), (X,), order=2)


def test_several_results_and_unbatched_operands():
    both = extend.Primitive(
        "both",
        type_rule=lambda x, y: (x, y),
        evaluate=lambda x, y: (x + y, x - y),
        multiple_results=True,
    )
    onp.testing.assert_array_equal(jit(vmap(both, (0, None)))(X, X[0]), [X + X[0], X - X[0]])


def test_the_declarers():
    calls = []
    bump = extend.smooth(
        "bump",
        lambda x: calls.append(x) or onp.exp(-x * x),
        lambda x: extend.math.exp(-x * x),
        lambda x, y: -2 * x * y,
    )
    onp.testing.assert_allclose(jit(vmap(vmap(grad(bump))))(X), -2 * X * onp.exp(-X * X))
    assert not calls and bump(0.0) == 1
    product = extend.elementwise(
        "product", onp.multiply, None, lambda t, z, x, y: t * y, lambda t, z, x, y: t * x
    )
    assert jit(grad(product, 1))(2.0, 3.0) == 2
    flip = extend.library("flip", lambda x: x, lambda x: x[..., ::-1])
    onp.testing.assert_array_equal(jit(vmap(flip))(X), X[:, ::-1])


@pytest.mark.parametrize("transform", [lambda f: f, jit])
def test_wrong_rules_are_named(transform):
    with pytest.raises(TypeError, match=r"`f` evaluated to float64\[3\], but .* float64\[\]"):
        transform(declare("f", evaluate=lambda x: x))(X[0])
    with pytest.raises(TypeError, match=r"JVP rule of `f` returned float64\[3\]"):
        transform(grad(declare("f", jvp=[lambda t, y, x: t])))(X[0])
    with pytest.raises(NotImplementedError, match="f has no derivative"):
        transform(grad(declare("f", jvp=[])))(X[0])
    with pytest.raises(ValueError, match="read-only"):
        transform(declare(evaluate=lambda x: x.sort()))(X[0])


def test_debug_nans_names_the_line_of_its_rule():
    with pytest.raises(FloatingPointError, match=r'(?s)backward pass.*"jvp": '), debug_nans():
        grad(declare("f"))(np.zeros(2))


def test_parameters_are_told_apart_by_type_and_bits(run):
    fill = extend.Primitive(
        "fill",
        type_rule=lambda x, value: x._replace(dtype=onp.asarray(value).dtype),
        evaluate=lambda x, value: onp.full(x.shape, value),
    )
    found = run(lambda x: [fill(x, value=v) for v in (0, 0.0, -0.0, False)])(np.ones(()))
    assert list(map(str, found)) == ["0", "0.0", "-0.0", "False"]


def test_masks_pass_through_a_primitive_that_mixes_elements(run):
    def transpose(ct, x, k):
        ct = ct * k
        return [np.pad(ct, (1, 0)) - np.pad(ct, (0, 1)), None]

    steps = extend.Primitive(
        "steps",
        type_rule=lambda x, k: k,
        evaluate=lambda x, k: onp.diff(x) * k,
        jvp=[lambda t, y, x, k: steps(t, k), None],
        transpose=transpose,
    )
    slope = run(grad(lambda x, k: steps(np.sqrt(x), k)[:2].sum()))
    close(slope(np.array([1.0, 4, 4, 0]), np.array([1.0, 2, 3])), [-0.5, -0.25, 0.5, 0])
    # Slopes that cancel, or a factor that happens to be 0, are no mask.
    assert np.isnan(slope(np.array([1.0, 0, 4, 0]), np.ones(3))[1])
    assert np.isnan(slope(np.array([0.0, 1, 4, 0]), np.array([0.0, 1, 1]))[0])


@pytest.mark.parametrize("name", ["effect", "scan", "cond", "less", "multiply"])
def test_a_name_changes_nothing(name):
    declared = extend.elementwise(name, onp.maximum, extend.expr.larger, kinds="i", arity=2)
    close(jit(lambda: declared(np.arange(99), np.asarray(2))[:4])(), [2, 2, 2, 3])
