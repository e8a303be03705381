"""The test cases that the onnx package builds for its operators.

`python -m tests.onnx.node_cases` prints the share that passes; `--jit` compiles each.
"""

import sys
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import funcarr
from funcarr.onnx import SUPPORTED_OPERATORS, from_onnx
from funcarr.onnx.reading.tensors import held_dtype


def operators(graph):
    found = {f"{node.domain}.{node.op_type}".lstrip(".") for node in graph.node}
    return found.union(*(operators(a.g) for n in graph.node for a in n.attribute if a.g.node))


def supported_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    return [case for case in cases if operators(case.model.graph) <= SUPPORTED_OPERATORS]


def as_numpy(values):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def compiled(function, params, inputs):
    """Under jit. Inputs that decide shapes cannot be traced, so small ones are then closed over."""

    def call(traced):
        return function(params, *(dict(enumerate(inputs)) | traced).values())

    is_narrow = lambda x: x.dtype.kind == "V" or x.dtype.name == "float8_e5m2"
    for is_traced in (lambda x: True, lambda x: x.dtype.kind not in "iub", lambda x: x.size > 8):
        traced = {k: x for k, x in enumerate(inputs) if is_traced(x) and not is_narrow(x)}
        try:
            return funcarr.jit(call)(traced)
        except funcarr.TracerValueError as problem:
            last = problem
    raise last


def check(case, jit=False):
    """Compare at the case's own tolerance, or for bfloat16 at the one that onnx's runner uses."""
    function, params = from_onnx(case.model)
    for inputs, wanted in case.data_sets:
        inputs = as_numpy(inputs)
        results = compiled(function, params, inputs) if jit else function(params, *inputs)
        for got, want in zip(results, as_numpy(wanted), strict=True):
            dtype = held_dtype(onnx.helper.np_dtype_to_tensor_dtype(want.dtype))
            assert (got.shape, got.dtype) == (want.shape, dtype)
            if dtype.kind in "biu":
                np.testing.assert_array_equal(got, want.astype(dtype))
                continue
            rtol = max(case.rtol, 2**-6) if dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(np.asarray(got, float), want.astype(float), rtol, case.atol)


def failures(cases, jit=False):
    found = {}
    for case in cases:
        try:
            check(case, jit)
        except Exception as problem:
            found[case.name] = problem
    return found


if __name__ == "__main__":
    cases = supported_cases()
    failed = failures(cases, "--jit" in sys.argv)
    for name, problem in failed.items():
        print(f"{name}: {type(problem).__name__}: {' '.join(str(problem).split())[:200]}")
    print(f"{len(cases) - len(failed)} of {len(cases)} cases pass")
