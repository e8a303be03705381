"""funcarr's functions under PyTorch's autograd."""

import dataclasses

import numpy as np
import pytest

import funcarr
import funcarr.numpy as fnp
from funcarr.torch import to_torch

torch = pytest.importorskip("torch")

X = torch.tensor([0.3, -1.2, 2.0], dtype=torch.float64)
ROWS = torch.stack([X, 2 * X])
close = torch.testing.assert_close


def leaf(x):
    return x.clone().requires_grad_()


def looped(x, y):
    return funcarr.lax.fori_loop(0, 2, lambda _, c: fnp.sin(c * y) + x, x).sum()


def in_torch(x, y):
    return (torch.sin((torch.sin(x * y) + x) * y) + x).sum()


EXPORTED, func = to_torch(looped), torch.func


def test_against_finite_differences():
    arguments = leaf(X), leaf(2 * X)
    assert torch.autograd.gradcheck(EXPORTED, arguments, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(EXPORTED, arguments, check_fwd_over_rev=True)


def test_complex_gradients_have_pytorchs_convention():
    f = to_torch(lambda z, x: fnp.exp(z) * fnp.abs(z) * x)
    assert torch.autograd.gradcheck(f, (leaf(X + 1j), leaf(X)), check_forward_ad=True)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: func.grad(f, (0, 1))(X, X),
        lambda f: func.vmap(f, (1, None))(ROWS.T, X),
        lambda f: func.vmap(func.grad(f), (0, None))(ROWS, X),
        lambda f: func.grad(lambda y: func.vmap(f, (0, None))(ROWS, y).sum())(X),
        lambda f: func.jacfwd(f)(X, X),
        lambda f: func.hessian(f)(X, X),
        lambda f: func.grad(lambda y: func.grad(f)(X, y).sum())(X),
        lambda f: func.grad(lambda y: func.grad_and_value(f)(X, y)[1])(X),
    ],
)
def test_torch_func(transform):
    close(transform(EXPORTED), transform(in_torch))


def test_backward_through_a_vmap():
    found, expected = leaf(ROWS), leaf(ROWS)
    func.vmap(EXPORTED, (0, None))(found, X).sum().backward()
    func.vmap(in_torch, (0, None))(expected, X).sum().backward()
    close(found.grad, expected.grad)


@dataclasses.dataclass
class Point:
    x: object


def test_pytrees_keywords_and_integers():
    @to_torch
    def f(point, k, scale, *, times):
        assert type(times) is int
        return {"y": point.x[k] * scale * times, "top": fnp.argmax(point.x), "name": "f"}

    x = leaf(X.float())
    result = f(Point(x), torch.tensor(1), 0.5, times=4)
    result["y"].backward()
    assert (result["y"].dtype, result["top"].item(), result["name"]) == (torch.float32, 2, "f")
    close(x.grad, torch.tensor([0.0, 2.0, 0.0]))


def test_funcarrs_rules_and_checks_hold():
    x = leaf(torch.tensor([4.0, -1.0]))
    to_torch(lambda x: (fnp.where(x > 0, fnp.sqrt(x), 0).sum(), fnp.log(x)))(x)[0].backward()
    close(x.grad, torch.tensor([0.25, 0.0]))
    with pytest.raises(IndexError):
        to_torch(lambda x, k: x[k])(X, torch.tensor(3))


@pytest.mark.parametrize(
    "x", [ROWS.T, X.expand(2, 3), (X + 1j).conj(), X.bfloat16(), X.half(), X.int(), X[:0], X[0]]
)
def test_any_dtype_and_layout(x):
    close(to_torch(lambda x: x + x)(x), x + x)


def test_numpy_arguments():
    close(to_torch(fnp.add)(X, X.numpy().astype(">f8")[::-1]), X + X.flip(0))


def test_results_share_no_memory():
    constant = fnp.arange(100.0)
    f, x = to_torch(lambda x: (x, x, constant, x[:2])), X.clone()
    first, second, third, fourth = f(x)
    first += 1
    third += 1
    fourth += 1
    close([x, second, f(x)[2]], [X, X, torch.arange(100.0, dtype=torch.float64)])


def test_a_changed_operand_is_noticed():
    x = leaf(X) * 1
    y = EXPORTED(x, X)
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_it_is_traced_once_for_each_signature_and_effects_happen_once():
    traced, seen = [], []

    @to_torch
    def f(x):
        traced.append(x.shape)
        funcarr.debug.callback(lambda x: seen.append(np.size(x)), x)
        return (x * x).sum()

    for x in X, 2 * X, X[:2]:
        f(leaf(x)).backward()
    assert (traced, seen) == ([(3,), (2,)], [3, 3, 2])


def test_a_tensor_on_another_device_is_refused():
    with pytest.raises(TypeError, match="meta"):
        EXPORTED(X.to("meta"), X)
