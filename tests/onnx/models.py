"""Making small models, and running them in onnxruntime."""

import numpy as np
import onnx
import onnxruntime

from funcarr import tree

onnxruntime.set_default_logger_severity(4)


def parse(text, opset=21, functions=""):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "other": 1]>'
    return onnx.parser.parse_model(f"{header}\n{text}\n{functions}")


def in_runtime(model, *args, check=True):
    if check:
        onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [x.name for x in session.get_inputs()]
    return session.run(None, dict(zip(names, map(np.asarray, tree.leaves(args)), strict=True)))


def assert_close(results, wanted, where=""):
    for got, want in zip(tree.leaves(results), tree.leaves(wanted), strict=True):
        got, want = np.asarray(got), np.asarray(want)
        assert (got.shape, got.dtype) == (want.shape, want.dtype), where
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want, where)
            continue
        rtol = {2: 1e-2, 4: 2e-5, 8: 1e-12}[want.real.itemsize]
        scale = np.max(abs(want), initial=0, where=np.isfinite(want))
        np.testing.assert_allclose(got, want, rtol, rtol * scale / 8, err_msg=where)
