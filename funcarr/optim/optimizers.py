"""The usual optimisers. Each takes a number or a schedule as its learning rate."""

from funcarr.core.types import DTypeLike
from funcarr.optim import scaling
from funcarr.optim.base import GradientTransformation, chain, identity
from funcarr.optim.scaling import add_decayed_weights, scale_by_learning_rate, trace
from funcarr.optim.schedules import ScalarOrSchedule
from funcarr.pytree import PyTree

__all__ = ["adagrad", "adam", "adamw", "lion", "rmsprop", "sgd"]


def sgd(
    learning_rate: ScalarOrSchedule, momentum: float | None = None, nesterov: bool = False,
    accumulator_dtype: DTypeLike | None = None,
) -> GradientTransformation:  # fmt: skip
    """Gradient descent, with or without momentum.

    >>> from funcarr import optim
    >>> optimizer, params = optim.sgd(0.25), {"w": 1.0}
    >>> updates, state = optimizer.update({"w": 2.0}, optimizer.init(params))
    >>> optim.apply_updates(params, updates)
    {'w': Array(0.5, dtype=float64)}
    """
    push = identity() if momentum is None else trace(momentum, nesterov, accumulator_dtype)
    return chain(push, scale_by_learning_rate(learning_rate))


def adam(
    learning_rate: ScalarOrSchedule, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-8,
    eps_root: float = 0.0, mu_dtype: DTypeLike | None = None, *, nesterov: bool = False,
) -> GradientTransformation:  # fmt: skip
    """Adam (Kingma and Ba, 2014).

    Args:
        learning_rate: A number, or a schedule: a function from the count of steps to one.
        b1: The decay of the running mean of the gradients.
        b2: That of their squares.
        eps: Added to the root of the latter before dividing by it.
        eps_root: Added under that root, which keeps the step differentiable at 0.
        mu_dtype: The dtype in which the first mean is kept.
        nesterov: Whether to use Nesterov's momentum.

    >>> import funcarr.numpy as np
    >>> optimizer, params = adam(0.1), np.array([1.0, 1.0])
    >>> updates, state = optimizer.update(np.array([5.0, -0.2]), optimizer.init(params))
    >>> updates.round(3)
    Array([-0.1,  0.1], dtype=float64)
    """
    moments = scaling.scale_by_adam(b1, b2, eps, eps_root, mu_dtype, nesterov=nesterov)
    return chain(moments, scale_by_learning_rate(learning_rate))


def adamw(
    learning_rate: ScalarOrSchedule, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-8,
    eps_root: float = 0.0, mu_dtype: DTypeLike | None = None, weight_decay: ScalarOrSchedule = 1e-4,
    mask: PyTree = None, *, nesterov: bool = False,
) -> GradientTransformation:  # fmt: skip
    """Adam with weight decay on the parameters that `mask` selects. `update` needs `params`."""
    moments = scaling.scale_by_adam(b1, b2, eps, eps_root, mu_dtype, nesterov=nesterov)
    decay = add_decayed_weights(weight_decay, mask)
    return chain(moments, decay, scale_by_learning_rate(learning_rate))


def rmsprop(
    learning_rate: ScalarOrSchedule, decay: float = 0.9, eps: float = 1e-8,
    initial_scale: float = 0.0, eps_in_sqrt: bool = True, centered: bool = False,
    momentum: float | None = None, nesterov: bool = False, bias_correction: bool = False,
) -> GradientTransformation:  # fmt: skip
    """Steps divided by the gradient's running root mean square, or if `centered` its deviation."""
    divide = scaling.scale_by_stddev if centered else scaling.scale_by_rms
    return chain(
        divide(decay, eps, initial_scale, eps_in_sqrt, bias_correction),
        scale_by_learning_rate(learning_rate),
        identity() if momentum is None else trace(momentum, nesterov),
    )


def adagrad(
    learning_rate: ScalarOrSchedule, initial_accumulator_value: float = 0.1, eps: float = 1e-7
) -> GradientTransformation:
    """Steps divided by the root of the sum of all squared gradients so far."""
    divide = scaling.scale_by_rss(initial_accumulator_value, eps)
    return chain(divide, scale_by_learning_rate(learning_rate))


def lion(
    learning_rate: ScalarOrSchedule, b1: float = 0.9, b2: float = 0.99,
    mu_dtype: DTypeLike | None = None, weight_decay: ScalarOrSchedule = 1e-3, mask: PyTree = None,
) -> GradientTransformation:  # fmt: skip
    """Steps of one size, in the direction of the momentum's sign. `update` needs `params`."""
    decay = add_decayed_weights(weight_decay, mask)
    signs = scaling.scale_by_lion(b1, b2, mu_dtype)
    return chain(signs, decay, scale_by_learning_rate(learning_rate))
