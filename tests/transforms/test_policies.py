"""What the policy of a `checkpoint` saves."""

import numpy as onp
import pytest
from numpy.testing import assert_allclose

import funcarr
import funcarr.numpy as np
from funcarr import checkpoint, grad, jit, lax, vmap
from funcarr import checkpoint_policies as policies
from funcarr.ad_checkpoint import checkpoint_name
from funcarr.test_util import check_grads

X = onp.random.default_rng(0).normal(size=(2, 3))


def layers(x):
    """Each inner value has a size of its own."""
    wide = np.sin(x @ onp.ones((3, 4)))
    batched = np.sin(np.einsum("bi,bij->bj", wide, onp.ones((2, 4, 5))))
    first = np.sin(checkpoint_name(np.tile(batched, 2), "first"))
    return np.sin(checkpoint_name({"a": np.tile(first, 2)}, "second")["a"]).sum()


def saved_widths(f, x=X):
    saved = funcarr.tree.leaves(funcarr.vjp(f, x)[1])
    return {y.shape[-1] for y in saved if y.ndim == 2 and len(y) == 2} - {3}


CASES = [
    (None, set()),
    (policies.nothing_saveable, set()),
    (policies.everything_saveable, {4, 5, 10, 20}),
    (policies.dots_saveable, {4, 5}),
    (policies.dots_with_no_batch_dims_saveable, {4}),
    (policies.save_only_these_names("first"), {10}),
    (policies.save_any_names_but_these("first"), {20}),
    (
        policies.save_from_both_policies(
            policies.checkpoint_dots, policies.save_only_these_names("second")
        ),
        {4, 5, 20},
    ),
    (lambda primitive, *types, **_: primitive.name == "cos" and types[0].shape == (2, 5), {5}),
]


@pytest.mark.parametrize(("policy", "widths"), CASES)
def test_a_policy_decides_what_is_saved(policy, widths):
    f = checkpoint(policy=policy)(layers)
    assert saved_widths(f) == widths
    assert saved_widths(checkpoint(jit(layers), policy=policy)) == widths
    assert_allclose(grad(f)(X), grad(layers)(X))


def test_a_policy_under_other_transforms(run):
    policy = policies.save_only_these_names("first")
    f, stack = checkpoint(layers, policy=policy), onp.stack([X, 2 * X])
    looped = lambda xs: lax.scan(lambda total, x: (total + f(x), None), 0.0, xs)[0]
    expected = vmap(grad(layers))(stack)
    assert_allclose(run(grad(looped))(stack), expected)
    assert_allclose(run(grad(lambda xs: vmap(f)(xs).sum()))(stack), expected)
    assert policy == policies.save_only_these_names("first")


def test_second_derivatives():
    f = checkpoint(layers, policy=policies.dots_saveable)
    assert_allclose(funcarr.hessian(f)(X), funcarr.hessian(layers)(X))
    assert_allclose(funcarr.jacrev(grad(f))(X), funcarr.hessian(layers)(X))
    check_grads(lambda x: checkpoint_name(np.sin(x), "a") ** 2, (X,), 2)


def test_a_loop_is_saved_if_anything_in_it_may_be():
    step = lambda x, _: (np.sin(checkpoint_name(x * x, "a")), None)
    f = lambda x: lax.scan(step, x, length=7)[0]

    def stacks(name):
        kept = checkpoint(f, policy=policies.save_only_these_names(name))
        return [y for y in funcarr.tree.leaves(funcarr.vjp(kept, X)[1]) if y.shape[:1] == (7,)]

    assert stacks("a")
    assert not stacks("b")


def test_a_name_changes_no_value(run):
    f = lambda x: np.ones(2, "float32") * checkpoint_name(x, "a")
    assert run(f)(2.0).dtype == "float32"
    assert grad(lambda x: np.where(x > 0, checkpoint_name(np.sqrt(x), "a"), 0))(-1.0) == 0
    with pytest.raises(TypeError, match="checkpoint_policies"):
        checkpoint(f, policy="dots")
