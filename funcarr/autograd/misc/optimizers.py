"""Loops of gradient descent, on any nest of arrays. They can themselves be differentiated.

Each calls `grad(x, i)` for the gradient in step `i`, and then `callback(x, i, gradient)`.
"""

import functools

from funcarr.autograd import numpy as anp
from funcarr.autograd.misc.flatten import flatten
from funcarr.autograd.namespaces import Function
from funcarr.pytree import PyTree

__all__ = ["adam", "rmsprop", "sgd", "unflatten_optimizer"]


def unflatten_optimizer(optimize: Function) -> Function:
    """Let `optimize(grad, vector, callback, ...)` start from any nest of arrays."""

    @functools.wraps(optimize)
    def on_nests(
        grad: Function,
        x0: PyTree,
        callback: Function | None = None,
        *args: object,
        **kwargs: object,
    ) -> PyTree:
        start, nested = flatten(x0)
        gradient = lambda x, i: flatten(grad(nested(x), i))[0]
        report = callback and (lambda x, i, g: callback(nested(x), i, nested(g)))
        return nested(optimize(gradient, start, report, *args, **kwargs))

    return on_nests


def _descend(
    grad: Function, x0: PyTree, callback: Function | None, count: int, step: Function,
    *moments: float,
) -> PyTree:  # fmt: skip
    """`step(gradient, i, *moments)` gives what to subtract, and then the new moments."""

    def loop(gradient: Function, x: PyTree, report: Function | None) -> PyTree:
        state = moments
        for i in range(count):
            g = gradient(x, i)
            if report:
                report(x, i, g)
            change, state = step(g, i, *state)
            x = x - change
        return x

    return unflatten_optimizer(loop)(grad, x0, callback)


def _decayed(average: PyTree, new: PyTree, decay: float) -> PyTree:
    return decay * average + (1 - decay) * new


def sgd(
    grad: Function, x0: PyTree, callback: Function | None = None, num_iters: int = 200,
    step_size: float = 0.1, mass: float = 0.9,
) -> PyTree:  # fmt: skip
    """Steps against a running mean of the gradient, which decays by `mass`."""

    def step(g: PyTree, _: int, mean: PyTree) -> PyTree:
        mean = _decayed(mean, g, mass)
        return step_size * mean, (mean,)

    return _descend(grad, x0, callback, num_iters, step, 0.0)


def rmsprop(
    grad: Function, x0: PyTree, callback: Function | None = None, num_iters: int = 100,
    step_size: float = 0.1, gamma: float = 0.9, eps: float = 1e-8,
) -> PyTree:  # fmt: skip
    """Steps divided by the root of a running mean square, which starts at 1."""

    def step(g: PyTree, _: int, square: PyTree) -> PyTree:
        square = _decayed(square, g * g, gamma)
        return step_size * g / (anp.sqrt(square) + eps), (square,)

    return _descend(grad, x0, callback, num_iters, step, 1.0)


def adam(
    grad: Function, x0: PyTree, callback: Function | None = None, num_iters: int = 100,
    step_size: float = 0.001, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-8,
) -> PyTree:  # fmt: skip
    """Kingma and Ba's method.

    >>> adam(lambda x, i: 2 * (x - 3), anp.zeros(2), num_iters=500, step_size=0.1).round(6)
    array([3., 3.])
    """

    def step(g: PyTree, i: int, mean: PyTree, square: PyTree) -> PyTree:
        mean, square = _decayed(mean, g, b1), _decayed(square, g * g, b2)
        spread = anp.sqrt(square / (1 - b2 ** (i + 1)))
        return step_size * (mean / (1 - b1 ** (i + 1))) / (spread + eps), (mean, square)

    return _descend(grad, x0, callback, num_iters, step, 0.0, 0.0)
