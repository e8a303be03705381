"""Nearest `Resize` picks the pixels that onnxruntime picks."""

import itertools

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper

from funcarr.onnx import from_onnx

TRANSFORMS = [
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn",
    "align_corners", "asymmetric", "tf_crop_and_resize",
]  # fmt: skip
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
LENGTHS, SCALES = (1, 10, 14, 45), (0.3, 0.6, 0.7, 1, 1.05, 1.1, 1.2, 4 / 3, 1.4, 2, 2.4, 3.3)


def runners(inputs, opset=19, **attributes):
    types = {"sizes": TensorProto.INT64}
    x, *declared = (
        helper.make_tensor_value_info(name, types.get(name, TensorProto.FLOAT), None)
        for name in ["y", *filter(None, inputs)]
    )
    node = helper.make_node("Resize", inputs, ["y"], **attributes)
    graph = helper.make_graph([node], "resize", declared, [x])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", opset)])
    session, (function, params) = (
        onnxruntime.InferenceSession(model.SerializeToString()),
        from_onnx(model),
    )

    def compare(*values):
        expected = session.run(None, dict(zip(filter(None, inputs), values)))[0]
        assert_array_equal(function(params, *values)[0], expected, f"{attributes} {values[1:]}")

    return compare


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_nearest_by_scales_and_by_sizes(transform):
    roi = np.float32([0, 0.1, 1, 1.3])
    for rounding in ROUNDINGS:
        options = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
        by_scales = runners(["x", "roi", "scales"], **options)
        by_sizes = runners(["x", "roi", "", "sizes"], **options)
        for n, scale in itertools.product(LENGTHS, SCALES):
            x = np.arange(1, n + 1, dtype="f4")[None]
            # onnxruntime forgets to crop an array that keeps its shape.
            if n * scale >= 1 and (int(n * scale) != n or "crop" not in transform):
                by_scales(x, roi, np.float32([1, scale]))
                by_sizes(x, roi, np.array([1, int(n * scale)]))


def test_nearest_before_opset_11():
    compare = runners(["x", "scales"], opset=10)
    for n, scale in itertools.product(LENGTHS[1:], SCALES):
        compare(np.arange(n, dtype="f4")[None], np.float32([1, scale]))


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_nearest_that_keeps_the_aspect_ratio(policy):
    compare = runners(["x", "", "", "sizes"], keep_aspect_ratio_policy=policy)
    for shape in itertools.product((6, 10), (15, 21, 35)):
        for sizes in itertools.product((7, 13), (9, 49)):
            compare(np.arange(np.prod(shape), dtype="f4").reshape(shape), np.array(sizes))
