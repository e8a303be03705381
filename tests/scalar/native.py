"""Runs a function of scalar expressions as native vector code."""

import ctypes

import numpy as np

from funcarr.backends.cpu.machine import NativeCode, host
from funcarr.backends.llvm.expressions import Expressions, element_type, splat
from funcarr.scalar.expr import Expr


def compile_scalar(function, dtypes, lanes=8):
    """`function` applied to each element of equally long arrays with these dtypes."""
    result = function(*(Expr("parameter", np.dtype(d), (), k) for k, d in enumerate(dtypes)))
    module = host().module()
    f = module.function("kernel", "void", ["i64", *["ptr"] * (len(dtypes) + 1)])
    count, out, *inputs = f.parameters
    with f.loop(count, step=lanes) as loop:

        def load(node, _):
            element = element_type(node.dtype)
            type = element if lanes == 1 else f"<{lanes} x {element}>"
            pointer = f.offset(inputs[node.attr], loop.index, element)
            return f.here(f"load {type}, {pointer}, align 1", element, lanes)

        value = splat(f, Expressions(f, load)(result), lanes)
        f.do(f"store {value}, {f.offset(out, loop.index, value.element)}, align 1")
    f.ret()
    code = NativeCode.of(module)

    def run(*arrays):
        size = len(arrays[0])
        padded = [np.resize(np.asarray(x, d), size + -size % lanes) for x, d in zip(arrays, dtypes)]
        output = np.empty(len(padded[0]), result.dtype)
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (len(dtypes) + 1))
        signature(code.address("kernel"))(len(output), *(x.ctypes.data for x in [output, *padded]))
        return output[:size]

    return run
