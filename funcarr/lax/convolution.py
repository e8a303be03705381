"""Convolution as neural networks mean it: a contraction of the kernel with sliding windows."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import Axes, DTypeLike, Shape
from funcarr.eager.plans import planned
from funcarr.lax.arrays import collapse, integers, pad, rev
from funcarr.lax.products import PrecisionLike, as_preferred, factors
from funcarr.lax.windows import Padding, overlap_add, padtype_to_pads, spans, steps, windowed

__all__ = [
    "ConvDimensionNumbers", "conv", "conv_dimension_numbers", "conv_general_dilated",
    "conv_general_dilated_local", "conv_general_dilated_patches", "conv_transpose",
    "conv_with_general_padding",
]  # fmt: skip


class ConvDimensionNumbers(NamedTuple):
    """Where each array has its axes.

    Attributes:
        lhs_spec: The input's batch axis, its feature axis, then its spatial axes.
        rhs_spec: The kernel's output feature axis, its input feature axis, then its spatial axes.
        out_spec: As `lhs_spec`, for the result.
    """

    lhs_spec: Axes
    rhs_spec: Axes
    out_spec: Axes


Layouts: TypeAlias = Sequence[str | Sequence[int]] | None


def conv_dimension_numbers(
    lhs_shape: Sequence[int], rhs_shape: Sequence[int], dimension_numbers: Layouts
) -> ConvDimensionNumbers:
    """The axes that layouts such as `("NHWC", "HWIO", "NHWC")` name. None means NCHW and OIHW."""
    axes = list(range(len(lhs_shape)))
    specs: Any = dimension_numbers or [axes] * 3
    if isinstance(specs[0], str):
        spatial = [letter for letter in specs[1] if letter not in "OI"]
        named = zip(specs, ("NC", "OI", "NC"))
        fits = all(len(layout) == len(axes) for layout in specs)
        specs = [[layout.find(c) for c in (*pair, *spatial)] for layout, pair in named if fits]
    if [sorted(spec) for spec in specs] != [axes] * 3 or not 2 <= len(axes) == len(rhs_shape):
        shapes = f"an input of shape {lhs_shape} and a kernel of shape {rhs_shape}"
        raise error(ValueError, f"the layout {dimension_numbers} does not suit {shapes}")
    return ConvDimensionNumbers(*map(integers, specs))


class _Window(NamedTuple):
    """How the kernel meets the input, with an entry for each spatial axis."""

    axes: Axes
    sizes: Shape
    strides: Shape
    pads: list[tuple[int, ...]]
    gaps: Shape
    dilations: Shape

    def patches(self, x: Array) -> Array:
        """What the kernel meets, after dilating and padding the input."""
        config = [(*ends, gap - 1) for ends, gap in zip(self.pads, self.gaps)]
        padded = _pad_axes(x, self.axes, config)
        return windowed(padded, self.axes, self.sizes, self.strides, self.dilations)

    def is_mostly_gaps(self, x: Array) -> bool:
        """Whether the dilated input has fewer true elements than windows, and has some of each."""
        lengths = spans([x.shape[axis] for axis in self.axes], self.gaps)
        reaches = zip(lengths, self.pads, spans(self.sizes, self.dilations))
        fits = all(n and n + sum(ends) >= span for n, ends, span in reaches)
        return fits and math.prod(self.gaps) > math.prod(self.strides)

    def spread(self, products: Array, axes: Axes) -> Array:
        """Add up what each input gives the outputs. The flipped kernel's taps are the last axes."""
        y, reaches = products, spans(self.sizes, self.dilations)
        for k, axis in reversed(list(enumerate(axes))):
            y = overlap_add(y, axis, self.gaps[k], self.dilations[k])
        config = [(low + 1 - n, high + 1 - n, 0) for (low, high), n in zip(self.pads, reaches)]
        y = _pad_axes(y, axes, config)
        for axis, stride in zip(axes, self.strides):
            y = p.take_range(y, axis, range(0, y.shape[axis], stride))
        return y


def _pad_axes(x: Array, axes: Axes, config: Sequence[Sequence[int]]) -> Array:
    by_axis = dict(zip(axes, config))
    return pad(x, 0, [by_axis.get(axis, (0, 0, 0)) for axis in range(x.ndim)])


def _window(
    x: Array,
    axes: Axes,
    sizes: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    lhs_dilation: Sequence[int] | None,
    rhs_dilation: Sequence[int] | None,
) -> _Window:
    sizes = steps("the kernel's shape", sizes, len(axes))
    strides = steps("window_strides", strides, len(axes))
    gaps = steps("lhs_dilation", lhs_dilation, len(axes))
    dilations = steps("rhs_dilation", rhs_dilation, len(axes))
    if isinstance(padding, str) and max(gaps, default=1) > 1:
        raise error(ValueError, "with lhs_dilation, give padding as pairs or use conv_transpose")
    pads = padtype_to_pads([x.shape[k] for k in axes], spans(sizes, dilations), strides, padding)
    return _Window(axes, sizes, strides, pads, gaps, dilations)


class _Labelled(NamedTuple):
    array: Array
    labels: list[Hashable]

    def grouped(self, label: str, groups: int) -> "_Labelled":
        """With an axis split into the group and the position within it."""
        axis, shape = self.labels.index(label), self.array.shape
        split = (*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])
        labels = [*self.labels[:axis], "group", *self.labels[axis:]]
        return _Labelled(p.reshape(self.array, shape=split), labels)

    def with_last(self, last: Sequence[Hashable]) -> "_Labelled":
        labels = [*(label for label in self.labels if label not in last), *last]
        return _Labelled(p.permute(self.array, map(self.labels.index, labels)), labels)


def _in_axis_order(spec: Axes, labels: Sequence[Hashable]) -> list[Hashable]:
    return [labels[spec.index(axis)] for axis in range(len(spec))]


def _require_groups(
    x: Array, w: Array, specs: ConvDimensionNumbers, features: int, batches: int
) -> None:
    (batch, inputs), (outputs, per_group) = (
        [v.shape[k] for k in s[:2]] for v, s in zip((x, w), specs)
    )
    fits = min(features, batches) == 1 and inputs == per_group * features
    if not fits or outputs % (features * batches) or batch % batches:
        raise error(
            ValueError,
            f"a kernel from {per_group} features to {outputs} does not suit a batch of {batch} "
            f"with {inputs} features, in {features} feature groups and {batches} batch groups",
        )


def _contracted(
    x: Array, w: Array, specs: ConvDimensionNumbers, features: int, batches: int
) -> Array:
    """The sum over input features, and over the taps if `x` has them. Else the result has them."""
    places, taps = range(w.ndim - 2), [("tap", k) for k in range(w.ndim - 2)]
    summed, kept = (taps, []) if x.ndim > w.ndim else ([], taps)
    image = _Labelled(x, [*_in_axis_order(specs.lhs_spec, ["batch", "in", *places]), *summed])
    kernel = _Labelled(w, _in_axis_order(specs.rhs_spec, ["out", "in", *taps]))
    result = _in_axis_order(specs.out_spec, ["batch", "out", *places])
    groups, feature_axis = features * batches, specs.out_spec[1]
    if groups > 1:
        image = image.grouped("in" if features > 1 else "batch", groups)
        kernel = kernel.grouped("out", groups)
        result.insert(feature_axis, "group")
    # Whichever axis is last in the input stays innermost when the windows are copied.
    if specs.lhs_spec[1] == w.ndim - 1:
        labels = [*result[:-1], *kept, result[-1]]
        y = p.contract_labelled(*image.with_last([*summed, "in"]), *kernel, labels)
    else:
        labels = [*kept, *result]
        y = p.contract_labelled(*kernel, *image, labels)
    y = _Labelled(y, labels).with_last(kept).array
    return collapse(y, feature_axis, feature_axis + 1 + (groups > 1))


@planned(2)
def conv_general_dilated(
    lhs: ArrayLike, rhs: ArrayLike, window_strides: Sequence[int], padding: Padding,
    lhs_dilation: Sequence[int] | None = None, rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Layouts = None, feature_group_count: int = 1, batch_group_count: int = 1,
    precision: PrecisionLike = None, preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """Slide the kernel `rhs`, without flipping it, over the input `lhs`.

    Args:
        lhs: The input, by default with the axes (batch, feature, *spatial).
        rhs: The kernel, by default with the axes (output feature, input feature, *spatial).
        window_strides: The step between windows along each spatial axis.
        padding: `"VALID"`, `"SAME"`, `"SAME_LOWER"`, or `(low, high)` for each spatial axis.
        lhs_dilation: How far apart the input's elements are spread, with zeros between.
        rhs_dilation: The same for the kernel.
        dimension_numbers: Another layout; see `conv_dimension_numbers`.
        feature_group_count: Splits the features into groups, each with its share of the outputs.
        batch_group_count: Splits the batch in the same way.
        precision: See `Precision`.
        preferred_element_type: The dtype of the result.

    >>> conv_general_dilated([[[1, 2, 3, 4]]], [[[1, -1]]], [1], "SAME")
    Array([[[-1, -1, -1,  4]]], dtype=int64)
    """
    x, w = factors((lhs, rhs), preferred_element_type, precision)
    specs = conv_dimension_numbers(x.shape, w.shape, dimension_numbers)
    _require_groups(x, w, specs, feature_group_count, batch_group_count)
    sizes = [w.shape[k] for k in specs.rhs_spec[2:]]
    options = window_strides, padding, lhs_dilation, rhs_dilation
    window = _window(x, specs.lhs_spec[2:], sizes, *options)
    groups = feature_group_count, batch_group_count
    if window.is_mostly_gaps(x):
        products = _contracted(x, rev(w, specs.rhs_spec[2:]), specs, *groups)
        y = window.spread(products, specs.out_spec[2:])
    else:
        y = _contracted(window.patches(x), w, specs, *groups)
    return as_preferred(y, preferred_element_type)


def conv_with_general_padding(
    lhs: ArrayLike, rhs: ArrayLike, window_strides: Sequence[int], padding: Padding,
    lhs_dilation: Sequence[int] | None, rhs_dilation: Sequence[int] | None,
    precision: PrecisionLike = None, preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """`conv_general_dilated` in the default layout, without groups."""
    window = window_strides, padding, lhs_dilation, rhs_dilation
    return conv_general_dilated(lhs, rhs, *window, None, 1, 1, precision, preferred_element_type)


def conv(
    lhs: ArrayLike, rhs: ArrayLike, window_strides: Sequence[int], padding: Padding,
    precision: PrecisionLike = None, preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """`conv_general_dilated` in the default layout, without dilation or groups."""
    window = window_strides, padding, None, None
    return conv_with_general_padding(lhs, rhs, *window, precision, preferred_element_type)


def _transposed_pads(span: int, stride: int, padding: str) -> tuple[int, int]:
    """The padding of the dilated input that undoes the change of length of a convolution."""
    if padding.upper() == "VALID":
        return span - 1, max(span, stride) - 1
    if padding.upper() != "SAME":
        raise error(ValueError, f"padding is 'VALID', 'SAME' or pairs, not {padding!r}")
    total = span + stride - 2
    low = min(span - 1, total - total // 2)
    return low, total - low


@planned(2)
def conv_transpose(
    lhs: ArrayLike, rhs: ArrayLike, strides: Sequence[int], padding: Padding,
    rhs_dilation: Sequence[int] | None = None, dimension_numbers: Layouts = None,
    transpose_kernel: bool = False, precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None, use_consistent_padding: bool = False,
) -> Array:  # fmt: skip
    """A convolution that upsamples by `strides`. The default layout is NHWC and HWIO.

    With `transpose_kernel` it is the transpose of the convolution with the same kernel. Pairs in
    `padding` pad the dilated input, or with `use_consistent_padding` are that convolution's.
    """
    x, w = as_array(lhs), as_array(rhs)
    last = x.ndim - 1
    features_last = (0, last, *range(1, last))
    default = features_last, (last, last - 1, *range(last - 1)), features_last
    specs = conv_dimension_numbers(x.shape, w.shape, dimension_numbers or default)
    outputs, inputs, *taps = specs.rhs_spec
    reach = spans([w.shape[k] for k in taps], steps("rhs_dilation", rhs_dilation, len(taps)))
    if isinstance(padding, str):
        padding = [_transposed_pads(span, s, padding) for span, s in zip(reach, strides)]
    elif use_consistent_padding:
        padding = [[span - 1 - n for n in ends] for span, ends in zip(reach, padding, strict=True)]
    if transpose_kernel:
        w, specs = rev(w, taps), specs._replace(rhs_spec=(inputs, outputs, *taps))
    window = [1] * len(taps), padding, strides, rhs_dilation
    return conv_general_dilated(x, w, *window, specs, 1, 1, precision, preferred_element_type)


@planned(1)
def conv_general_dilated_patches(
    lhs: ArrayLike, filter_shape: Sequence[int], window_strides: Sequence[int], padding: Padding,
    lhs_dilation: Sequence[int] | None = None, rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Layouts = None, precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """The windows that a convolution would see, each flattened into the feature axis."""
    (x,) = factors([lhs], preferred_element_type, precision)
    specs = conv_dimension_numbers(x.shape, (1, 1, *filter_shape), dimension_numbers)
    batch, feature, *places = specs.lhs_spec
    window = filter_shape, window_strides, padding, lhs_dilation, rhs_dilation
    patches = _window(x, tuple(places), *window).patches(x)
    ordered = p.permute(patches, (batch, feature, *range(x.ndim, patches.ndim), *places))
    merged = collapse(ordered, 1, x.ndim)
    patches = p.permute(merged, map(specs.out_spec.index, range(x.ndim)))
    return as_preferred(patches, preferred_element_type)


@planned(2)
def conv_general_dilated_local(
    lhs: ArrayLike, rhs: ArrayLike, window_strides: Sequence[int], padding: Padding,
    filter_shape: Sequence[int], lhs_dilation: Sequence[int] | None = None,
    rhs_dilation: Sequence[int] | None = None, dimension_numbers: Layouts = None,
    precision: PrecisionLike = None,
) -> Array:  # fmt: skip
    """A convolution with another kernel at each place.

    The spatial axes of `rhs` are as long as the result's. Its input features are those of
    `conv_general_dilated_patches`.
    """
    x, w = factors((lhs, rhs), None, precision)
    specs = conv_dimension_numbers(x.shape, w.shape, dimension_numbers)
    window = filter_shape, window_strides, padding, lhs_dilation, rhs_dilation
    patches, places = conv_general_dilated_patches(x, *window, specs), range(x.ndim - 2)
    needed = [patches.shape[axis] for axis in specs.out_spec[1:]]
    if [w.shape[axis] for axis in specs.rhs_spec[1:]] != needed:
        sizes = f"{needed[0]} input features and the spatial shape {needed[1:]}"
        raise error(ValueError, f"the kernels must have {sizes}, but are {w.type}")
    return p.contract_labelled(
        patches,
        _in_axis_order(specs.out_spec, ["batch", "in", *places]),
        w,
        _in_axis_order(specs.rhs_spec, ["out", "in", *places]),
        _in_axis_order(specs.out_spec, ["batch", "out", *places]),
    )
