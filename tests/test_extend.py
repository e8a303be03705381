"""Primitives that users declare."""

import numpy as onp
import pytest

import funcarr.numpy as np
from funcarr import debug_nans, extend, grad, jit, vmap
from funcarr.test_util import check_grads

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
