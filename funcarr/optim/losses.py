"""Losses. Each gives one value for each example, and takes no mean."""

from numpy.lib.array_utils import normalize_axis_index

import funcarr.numpy as np
from funcarr import nn
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promote_inexact

__all__ = [
    "hinge_loss", "huber_loss", "l2_loss", "log_cosh", "sigmoid_binary_cross_entropy",
    "smooth_labels", "softmax_cross_entropy", "softmax_cross_entropy_with_integer_labels",
    "squared_error",
]  # fmt: skip


def _errors(predictions: ArrayLike, targets: ArrayLike | None) -> Array:
    return np.asarray(predictions) if targets is None else np.subtract(predictions, targets)


def squared_error(predictions: ArrayLike, targets: ArrayLike | None = None) -> Array:
    """The square of the difference. Shapes must be equal, as broadcasting here is rarely meant."""
    if targets is not None and np.shape(predictions) != np.shape(targets):
        shapes = f"{np.shape(predictions)} and {np.shape(targets)}"
        raise error(ValueError, f"predictions and targets have different shapes, {shapes}")
    return np.square(_errors(predictions, targets))


def l2_loss(predictions: ArrayLike, targets: ArrayLike | None = None) -> Array:
    """Half the `squared_error`."""
    return 0.5 * squared_error(predictions, targets)


def huber_loss(
    predictions: ArrayLike, targets: ArrayLike | None = None, delta: float = 1.0
) -> Array:
    """`l2_loss` for errors up to `delta`, and a straight line beyond."""
    x = _errors(predictions, targets)
    return np.where(abs(x) <= delta, 0.5 * x * x, delta * (abs(x) - 0.5 * delta))


def log_cosh(predictions: ArrayLike, targets: ArrayLike | None = None) -> Array:
    """The logarithm of the hyperbolic cosine of the error."""
    return p.log_cosh(*promote_inexact(_errors(predictions, targets)))


def hinge_loss(predictor_outputs: ArrayLike, targets: ArrayLike) -> Array:
    """How far the margin falls short of 1, for targets of -1 and 1."""
    return np.maximum(1 - np.multiply(predictor_outputs, targets), 0)


def _weighted(labels: Array, logarithms: Array) -> Array:
    """Their product, which is 0 for a label of 0 on a class that is impossible."""
    return labels * np.where((labels == 0) & np.isneginf(logarithms), 0, logarithms)


def sigmoid_binary_cross_entropy(logits: ArrayLike, labels: ArrayLike) -> Array:
    """The cross-entropy between probabilities `labels` and the sigmoid of `logits`."""
    x = np.asarray(logits, np.result_type(np.asarray(logits), 1.0))
    y = np.asarray(labels, x.dtype)
    return -_weighted(y, nn.log_sigmoid(x)) - _weighted(1 - y, nn.log_sigmoid(-x))


def softmax_cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    axis: int | tuple[int, ...] = -1,
    where: ArrayLike | None = None,
) -> Array:
    """The cross-entropy between distributions `labels` and the softmax of `logits`."""
    terms = _weighted(np.asarray(labels), nn.log_softmax(logits, axis, where))
    return -np.sum(terms, axis, where=where)


@planned(4)
def _against_the_others(
    x: Array, places: Array, chosen: Array, where: ArrayLike | None, axis: int
) -> Array:
    """From the log-odds against the label, so that a sure label's loss keeps its digits."""
    count, narrow = x.shape[axis], np.int32 if x.shape[axis] < 2**31 else np.int64
    classes = np.arange(count, dtype=narrow).reshape(count, *[1] * (x.ndim - 1 - axis))
    is_other = classes != (places.astype(int) + (places < 0) * count).astype(narrow)
    if where is None:
        return nn.softplus(nn.logsumexp(x, axis, where=is_other) - chosen)
    where = np.broadcast_to(np.asarray(where, bool), x.shape)
    odds = nn.logsumexp(x, axis, where=is_other & where) - chosen
    losses = np.where(np.any(where & ~is_other, axis), nn.softplus(odds), odds)
    return np.where(np.any(where, axis), losses, 0)


def softmax_cross_entropy_with_integer_labels(
    logits: ArrayLike, labels: ArrayLike, axis: int = -1, where: ArrayLike | None = None
) -> Array:
    """Minus the log-probability of each label.

    `where` selects the classes that take part, or, with the shape of `labels`, the examples.

    >>> softmax_cross_entropy_with_integer_labels([[0.0, 0.0]], [1])
    Array([0.69314718], dtype=float64)
    """
    x, y = np.asarray(logits), np.asarray(labels)
    if y.dtype.kind not in "iu":
        raise error(TypeError, f"labels must be integers, not {y.type}")
    if where is not None and np.ndim(where) == y.ndim:
        where = np.expand_dims(where, axis)
    places, axis = np.expand_dims(y, axis), normalize_axis_index(axis, x.ndim)
    chosen = np.squeeze(np.take_along_axis(x, places, axis), axis)
    return _against_the_others(x, places, chosen, where, axis)


def smooth_labels(labels: ArrayLike, alpha: float, axis: int = -1) -> Array:
    """Distributions with a share `alpha` of their weight spread evenly over the classes."""
    y = np.asarray(labels)
    return (1 - alpha) * y + alpha / y.shape[axis]
