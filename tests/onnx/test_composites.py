"""The gradients of custom rules, reversed loops and implicit solves, as ONNX."""

import numpy as np
import pytest

import funcarr
from funcarr.onnx import from_onnx, to_onnx
from tests.onnx.models import in_runtime
from tests.transforms.composites import COMPOSITES, WITHOUT_FACTORISATIONS, X


@pytest.mark.parametrize("function", WITHOUT_FACTORISATIONS)
def test_gradient_in_onnxruntime(function):
    slopes = funcarr.grad(function)
    (found,) = in_runtime(to_onnx(slopes, X), X / 2)
    np.testing.assert_allclose(found, slopes(X / 2), 1e-8)


@pytest.mark.parametrize("function", COMPOSITES)
def test_stored_gradient(function):
    slopes = funcarr.grad(function)
    stored, params = from_onnx(to_onnx(slopes, X, portable=False))
    np.testing.assert_allclose(stored(params, X / 2)[0], slopes(X / 2), 1e-8)
