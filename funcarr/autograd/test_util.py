"""Checking derivatives against finite differences, with the tolerances of `funcarr.test_util`."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from funcarr import pytree, test_util
from funcarr.autograd.differential_operators import make_jvp, make_vjp
from funcarr.autograd.namespaces import Function
from funcarr.autograd.values import to_numpy
from funcarr.autograd.vspaces import vspace
from funcarr.autograd.wrap_util import unary_to_nary
from funcarr.core.errors import error
from funcarr.pytree import PyTree

__all__ = [
    "check_equivalent", "check_grads", "check_jvp", "check_vjp", "combo_check", "scalar_close",
]  # fmt: skip

_TOLERANCE = 1e-6


def scalar_close(a: complex, b: complex) -> bool:
    """Whether two numbers agree to six places, or to six digits."""
    return bool(abs(a - b) < _TOLERANCE * max(1, abs(a + b)))


def check_equivalent(x: PyTree, y: PyTree) -> None:
    """Raise `AssertionError` unless two values have one type, and are close."""
    if vspace(x) != vspace(y):
        raise error(AssertionError, f"one value is in {vspace(x)}, and the other in {vspace(y)}")
    for a, b in zip(pytree.flatten(x)[0], pytree.flatten(y)[0]):
        scale = np.max(np.abs(b), initial=1)
        np.testing.assert_allclose(a, b, 0, _TOLERANCE * scale, equal_nan=False)


def _step(x: PyTree) -> float | None:
    """In 64 bits it is autograd's, which stays clear of the kinks that a longer one would cross."""
    is_wide = all(np.result_type(leaf) in (float, complex) for leaf in pytree.flatten(x)[0])
    return 5e-7 if is_wide else None


def check_jvp(f: Function, x: PyTree) -> None:
    """Check forward mode, for a function of one argument."""

    def jvp(args: PyTree, tangents: PyTree) -> PyTree:
        return make_jvp(f)(*to_numpy(args))(*to_numpy(tangents))

    test_util.check_jvp(lambda x: f(to_numpy(x)), jvp, (x,), eps=_step(x))


def check_vjp(f: Function, x: PyTree) -> None:
    """Check reverse mode, for a function of one argument."""
    pullback, value = make_vjp(f)(x)
    test_util.check_vjp(lambda x: f(to_numpy(x)), lambda _: (value, pullback), (x,), eps=_step(x))


@unary_to_nary
def check_grads(f: Function, x: PyTree, modes: Sequence[str] | None = None, order: int = 2) -> None:
    """`check_grads(f, argnum=0, modes=("fwd", "rev"), order=2)(*args)` raises if one is wrong.

    A derivative is itself checked both in the point and in the vector that it is applied to.

    >>> from funcarr.autograd import numpy as np
    >>> check_grads(np.tanh, modes=["rev"])(np.array([0.1, 0.2]))
    """
    modes = ("fwd", "rev") if modes is None else modes
    if not set(modes) <= {"fwd", "rev"}:
        raise error(ValueError, f"the modes are 'fwd' and 'rev', not {modes}")
    for mode in modes:
        (check_jvp if mode == "fwd" else check_vjp)(f, x)
        if order > 1:
            vector = vspace(x if mode == "fwd" else f(x)).randn()
            check_grads(_derivative(f, mode), (0, 1), modes, order - 1)(x, vector)


def _derivative(f: Function, mode: str) -> Function:
    if mode == "fwd":
        return lambda x, v: make_jvp(f)(x)(v)[1]
    return lambda x, v: make_vjp(f)(x)[0](v)


def combo_check(fun: Function, *args: object, **kwargs: object) -> Function:
    """Like `check_grads`, taking a list of values for each argument, and trying all of them."""
    check = check_grads(fun, *args, **kwargs)

    def check_all(*choices: Iterable[PyTree], **named: Iterable[PyTree]) -> None:
        for values in itertools.product(*choices, *named.values()):
            check(*values[: len(choices)], **dict(zip(named, values[len(choices) :])))

    return check_all
