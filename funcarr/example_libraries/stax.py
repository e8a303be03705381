"""Layers of neural networks, as pairs of functions.

`init_fun(rng, input_shape)` gives the output's shape and the parameters. A batch's length may be
-1 there. `apply_fun(params, inputs, **kwargs)` gives the outputs.

>>> from funcarr import random
>>> init, apply = serial(Dense(8), Relu, Dense(2))
>>> init(random.key(0), (-1, 5))[0]
(-1, 2)
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import funcarr.numpy as np
from funcarr import lax, random
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import FLOAT32, Shape, spliced
from funcarr.lax.windows import Padding
from funcarr.nn import (
    elu,
    gelu,
    leaky_relu,
    log_softmax,
    relu,
    selu,
    sigmoid,
    softmax,
    softplus,
    standardize,
)
from funcarr.nn.initializers import Initializer, glorot_normal, normal, ones, zeros
from funcarr.numpy.arguments import Integers, as_axes, as_axis
from funcarr.pytree import PyTree
from funcarr.transforms.shapes import ShapeDtypeStruct, eval_shape

__all__ = [
    "AvgPool", "BatchNorm", "Conv", "Conv1DTranspose", "ConvTranspose", "Dense", "Dropout", "Elu",
    "Exp", "FanInConcat", "FanInSum", "FanOut", "Flatten", "Gelu", "GeneralConv",
    "GeneralConvTranspose", "Identity", "LeakyRelu", "LogSoftmax", "MaxPool", "Relu", "Selu",
    "Sigmoid", "Softmax", "Softplus", "SumPool", "Tanh", "elementwise", "parallel", "serial",
    "shape_dependent",
]  # fmt: skip

Layer: TypeAlias = tuple[Callable[..., tuple[PyTree, PyTree]], Callable[..., PyTree]]

glorot, randn, logsoftmax = glorot_normal, normal, log_softmax
_GLOROT, _SMALL, _TINY = glorot_normal(), normal(), normal(1e-6)


def _without_params(shape_of: Callable[[PyTree], PyTree], f: Callable[[PyTree], PyTree]) -> Layer:
    return lambda rng, input_shape: (shape_of(input_shape), ()), lambda params, inputs, **_: f(
        inputs
    )


def _result_shape(
    f: Callable[[Array], Array], shape: Shape, batch_in: int, batch_out: int
) -> Shape:
    """The shape of what `f` gives, for a batch whose length need not be known."""
    result = eval_shape(f, ShapeDtypeStruct(spliced(tuple(shape), batch_in, 1), FLOAT32))
    return spliced(result.shape, batch_out, shape[batch_in])


def Dense(out_dim: int, W_init: Initializer = _GLOROT, b_init: Initializer = _SMALL) -> Layer:
    """An affine map of the last axis."""

    def init_fun(rng: ArrayLike, input_shape: Shape) -> tuple[Shape, PyTree]:
        for_weights, for_bias = random.split(rng)
        params = W_init(for_weights, (input_shape[-1], out_dim)), b_init(for_bias, (out_dim,))
        return (*input_shape[:-1], out_dim), params

    return init_fun, lambda params, inputs, **_: np.dot(inputs, params[0]) + params[1]


def _convolution(name: str, convolve: Callable[..., Array]) -> Callable[..., Layer]:
    def layer(
        dimension_numbers: Sequence[str], out_chan: int, filter_shape: Sequence[int],
        strides: Sequence[int] | None = None, padding: Padding = "VALID",
        W_init: Initializer | None = None, b_init: Initializer = _TINY,
    ) -> Layer:  # fmt: skip
        image, kernel, result = dimension_numbers
        draw = W_init or glorot_normal(kernel.index("I"), kernel.index("O"))

        def apply_fun(params: PyTree, inputs: Array, **_: object) -> Array:
            window = strides or [1] * len(filter_shape), padding
            y = convolve(inputs, params[0], *window, dimension_numbers=dimension_numbers)
            return np.add(y, params[1])

        def init_fun(rng: ArrayLike, input_shape: Shape) -> tuple[Shape, PyTree]:
            sizes = dict(zip([letter for letter in kernel if letter not in "IO"], filter_shape))
            sizes |= {"I": input_shape[image.index("C")], "O": out_chan}
            for_weights, for_bias = random.split(rng)
            bias = b_init(for_bias, [out_chan if letter == "C" else 1 for letter in result])
            params = draw(for_weights, [sizes[letter] for letter in kernel]), bias
            applied = functools.partial(apply_fun, params)
            return _result_shape(applied, input_shape, image.index("N"), result.index("N")), params

        return init_fun, apply_fun

    layer.__name__ = layer.__qualname__ = name
    layer.__doc__ = f"`lax.{convolve.__name__}` with a bias, in a layout of three strings."
    return layer


GeneralConv = _convolution("GeneralConv", lax.conv_general_dilated)
GeneralConvTranspose = _convolution("GeneralConvTranspose", lax.conv_transpose)
Conv = functools.partial(GeneralConv, ("NHWC", "HWIO", "NHWC"))
ConvTranspose = functools.partial(GeneralConvTranspose, ("NHWC", "HWIO", "NHWC"))
Conv1DTranspose = functools.partial(GeneralConvTranspose, ("NHC", "HIO", "NHC"))


def BatchNorm(
    axis: Integers = (0, 1, 2), epsilon: float = 1e-5, center: bool = True, scale: bool = True,
    beta_init: Initializer = zeros, gamma_init: Initializer = ones,
) -> Layer:  # fmt: skip
    """`standardize` over these axes, then a learnt scale and centre. It has no running moments."""

    def init_fun(rng: ArrayLike, input_shape: Shape) -> tuple[Shape, PyTree]:
        axes = as_axes(axis, len(input_shape))
        shape = tuple(n for k, n in enumerate(input_shape) if k not in axes)
        parts = zip((center, scale), (beta_init, gamma_init), random.split(rng))
        return input_shape, tuple(draw(key, shape) if has else () for has, draw, key in parts)

    def apply_fun(params: PyTree, x: Array, **_: object) -> Array:
        y, (beta, gamma) = standardize(x, axis, epsilon=epsilon), params
        y = y * np.expand_dims(gamma, axis) if scale else y
        return y + np.expand_dims(beta, axis) if center else y

    return init_fun, apply_fun


def elementwise(fun: Callable[..., Array], **fun_kwargs: object) -> Layer:
    """A function that keeps the shape, as a layer."""
    return _without_params(lambda shape: shape, functools.partial(fun, **fun_kwargs))


Elu, Exp, Gelu, LeakyRelu, Relu = map(elementwise, (elu, np.exp, gelu, leaky_relu, relu))
Selu, Sigmoid, Softplus, Tanh = map(elementwise, (selu, sigmoid, softplus, np.tanh))
LogSoftmax, Softmax = elementwise(log_softmax), elementwise(softmax)
Identity = elementwise(lambda x: x)
Flatten = _without_params(
    lambda shape: (shape[0], math.prod(shape[1:])), lambda x: lax.collapse(x[..., None], 1)
)
FanInSum = _without_params(lambda shapes: shapes[0], sum)


def _pooling(name: str, what: str, pool: Callable[..., Array]) -> Callable[..., Layer]:
    def layer(
        window_shape: Sequence[int], strides: Sequence[int] | None = None,
        padding: Padding = "VALID", spec: str | None = None,
    ) -> Layer:  # fmt: skip
        layout = spec or f"N{'S' * len(window_shape)}C"

        def for_all_axes(values: Sequence[int]) -> list[int]:
            spatial = iter(values)
            return [1 if letter in "NC" else next(spatial) for letter in layout]

        window = for_all_axes(window_shape), strides and for_all_axes(strides), padding
        pooled, batch = lambda x: pool(x, *window), layout.index("N")
        return _without_params(lambda shape: _result_shape(pooled, shape, batch, batch), pooled)

    layer.__name__ = layer.__qualname__ = name
    layer.__doc__ = f"The {what} of each window. `spec` is a layout, by default like 'NHWC'."
    return layer


def _maxima(x: Array, *window: PyTree) -> Array:
    return np.asarray(lax.reduce_window(x, -np.inf, lax.max, *window))


def _sums(x: Array, *window: PyTree) -> Array:
    return np.asarray(lax.reduce_window(x, 0, lax.add, *window))


def _means(
    x: Array, sizes: Sequence[int], strides: Sequence[int] | None, padding: Padding
) -> Array:
    """Padding does not count."""
    window, shape = (sizes, strides, padding), [n if k > 1 else 1 for n, k in zip(x.shape, sizes)]
    return _sums(x, *window) / _sums(np.ones(shape, x.dtype), *window)


MaxPool = _pooling("MaxPool", "maximum", _maxima)
SumPool = _pooling("SumPool", "sum", _sums)
AvgPool = _pooling("AvgPool", "mean", _means)


def FanOut(num: int) -> Layer:
    """A list with the input `num` times."""
    return _without_params(lambda shape: [shape] * num, lambda x: [x] * num)


def FanInConcat(axis: int = -1) -> Layer:
    """The inputs, joined along an axis."""

    def joined(shapes: Sequence[Shape]) -> Shape:
        k = as_axis(axis, len(shapes[0]))
        return spliced(tuple(shapes[0]), k, sum(shape[k] for shape in shapes))

    return _without_params(joined, lambda inputs: np.concatenate(inputs, axis))


def Dropout(rate: float, mode: str = "train") -> Layer:
    """In the mode "train", **keep** each input with the probability `rate`, and divide by that.

    `apply_fun` then needs a key, as `rng=`. In any other mode it changes nothing.
    """

    def apply_fun(
        params: PyTree, inputs: Array, rng: ArrayLike | None = None, **_: object
    ) -> Array:
        if mode != "train":
            return inputs
        if rng is None:
            raise error(ValueError, "`Dropout` needs a key: call `apply_fun(params, x, rng=key)`")
        return np.where(random.bernoulli(rng, rate, inputs.shape), inputs / rate, 0)

    return Identity[0], apply_fun


def _keys(rng: ArrayLike | None, count: int) -> Sequence[Array | None]:
    return [None] * count if rng is None else list(random.split(rng, count))


def serial(*layers: Layer) -> Layer:
    """One layer after another."""

    def init_fun(rng: ArrayLike, input_shape: PyTree) -> tuple[PyTree, PyTree]:
        params = []
        for init, _ in layers:
            rng, key = random.split(rng)
            input_shape, own = init(key, input_shape)
            params.append(own)
        return input_shape, params

    def apply_fun(
        params: PyTree, inputs: PyTree, rng: ArrayLike | None = None, **kwargs: object
    ) -> PyTree:
        for (_, apply), own, key in zip(layers, params, _keys(rng, len(layers)), strict=True):
            inputs = apply(own, inputs, rng=key, **kwargs)
        return inputs

    return init_fun, apply_fun


def parallel(*layers: Layer) -> Layer:
    """Each layer on its own input, from a list of them."""

    def init_fun(rng: ArrayLike, input_shape: PyTree) -> tuple[PyTree, PyTree]:
        parts = zip(layers, _keys(rng, len(layers)), input_shape, strict=True)
        shapes, params = zip(*(init(key, shape) for (init, _), key, shape in parts))
        return shapes, params

    def apply_fun(
        params: PyTree, inputs: PyTree, rng: ArrayLike | None = None, **kwargs: object
    ) -> PyTree:
        parts = zip(layers, params, inputs, _keys(rng, len(layers)), strict=True)
        return [apply(own, x, rng=key, **kwargs) for (_, apply), own, x, key in parts]

    return init_fun, apply_fun


def shape_dependent(make_layer: Callable[[Shape], Layer]) -> Layer:
    """The layer that a function makes from the input's shape."""
    return (
        lambda rng, input_shape: make_layer(input_shape)[0](rng, input_shape),
        lambda params, inputs, **kwargs: make_layer(inputs.shape)[1](params, inputs, **kwargs),
    )
