"""Imported models: onnx's own cases, transforms, and what the cases leave out."""

import numpy as np
import onnx
import pytest

import funcarr
from funcarr.onnx import SUPPORTED_OPERATORS, from_onnx
from tests.onnx.models import assert_close, in_runtime, parse
from tests.onnx.node_cases import failures, operators, supported_cases

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=shape).astype("f4")


def test_onnxs_own_cases():
    cases = supported_cases()
    failed = failures(cases)
    assert len(cases) >= 900
    assert len(failed) <= 0.05 * len(cases), sorted(failed)
    passed = set().union(*(operators(c.model.graph) for c in cases if c.name not in failed))
    assert passed == SUPPORTED_OPERATORS


NETWORK = """
net (float[batch, 4] x) => (float[batch, 2, 1] y)
<float[4, 2] w = {1, -2, 3, 0.5, 0, 1, -1, 2}, float two = {2}, float[1] half = {0.5},
 int64[1] one = {1}> {
    product = MatMul(x, w)
    squared = Pow(product, two)
    rows = Shape<end = 1>(x)
    width = Shape<start = 1>(x)
    real = Cast<to = 1>(width)
    halved = Mul(real, half)
    columns = Cast<to = 7>(halved)
    shape = Concat<axis = 0>(rows, columns, one)
    y = Reshape(squared, shape)
}"""


def test_shape_arithmetic_stays_static_under_every_transform():
    (function, params), x = from_onnx(parse(NETWORK)), normal(3, 4)
    assert list(params) == ["w"]
    w = np.asarray(params["w"])
    wanted = ((x @ w) ** 2)[..., None]
    assert_close(funcarr.jit(function)(params, x), wanted)
    assert_close(funcarr.vmap(function, (None, 0))(params, x[:, None]), wanted[:, None])
    slopes = funcarr.jit(funcarr.grad(lambda params: function(params, x)[0].sum()))(params)
    assert_close(slopes, 2 * x.T @ (x @ w))


def test_inputs_take_the_declared_dtype_or_are_refused():
    function, params = from_onnx(parse(NETWORK))
    assert function.input_names == ("x",)
    assert_close(function(params, [[1, 2, 3, 4.0]]), function(params, np.float32([[1, 2, 3, 4]])))
    with pytest.raises(ValueError, match=r"'x' must have shape \('batch', 4\), not \(3,\)"):
        function(params, np.ones(3))
    with pytest.raises(TypeError, match="'x' must have dtype float32, not complex128"):
        function(params, np.ones((1, 4), complex))
    with pytest.raises(TypeError, match="dict of params, then"):
        function(np.ones((1, 4)))
    with pytest.raises(ValueError, match=r"params differ from the model's in \['w'\]"):
        function({}, np.ones((1, 4)))


def test_a_traced_shape_names_its_node():
    text = "g (float[4] x, int64[2] s) => (float[a, b] y) { y = Reshape(x, s) }"
    function, params = from_onnx(parse(text))
    with pytest.raises(funcarr.TracerValueError, match=r"(?s)`shape` input.*node 'y' \(Reshape\)"):
        funcarr.jit(function)(params, normal(4), np.array([2, 2]))


def loop(header, body, rows=True):
    return f"""
    g (float[3] x) => (float[n] y {", float[m, 3] ys" * rows})
    <int64 five = {{5}}, bool yes = {{1}}, float top = {{40}}> {{
        y {", ys" * rows} = Loop({header}, x) <body = b (int64 i, bool c, float[k] h)
            => (bool go, float[l] next {", float[3] row" * rows}) {{
            {body}
            {"row = Sin(x)" * rows}
        }}>
    }}"""


ALWAYS = "go = Identity(c) next = Mul(h, x)"
UNTIL = "next = Mul(h, x) total = ReduceSum<keepdims = 0>(next) go = Less(total, top)"


@pytest.mark.parametrize(
    ("text", "compiles"),
    [
        (loop("five, yes", ALWAYS), True),
        (loop("five, yes", UNTIL, rows=False), True),
        (loop('"", yes', UNTIL, rows=False), True),
        (loop("five, yes", "go = Identity(c) next = Concat<axis = 0>(h, x)"), True),
        (loop("five, yes", UNTIL), False),
    ],
    ids=["counted", "stops early", "unlimited", "growing carry", "unknown number of rows"],
)
def test_loops(text, compiles):
    model, x = parse(text), np.float32([1.5, 2, 3])
    function, params = from_onnx(model)
    assert_close(function(params, x), in_runtime(model, x))
    if compiles:
        assert_close(funcarr.jit(function)(params, x), in_runtime(model, x))


def test_local_functions_take_attributes():
    function = """<domain: "other", opset_import: ["": 21]>
    Leak <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"""
    text = "g (float[5] x) => (float[5] y) { h = other.Leak<slope = 0.5>(x) y = other.Leak(h) }"
    model, x = parse(text, functions=function), normal(5)
    imported, params = from_onnx(model)
    assert_close(imported(params, x), np.where(x < 0, x * np.float32(0.005), x))


LENGTHS = np.int32([5, 2, 3])


@pytest.mark.parametrize(
    ("opset", "op", "attributes", "inputs", "outputs"),
    [
        (11, "Softmax", {}, [normal(2, 3, 4)], 1),
        (11, "Unsqueeze", {"axes": [0, -1]}, [normal(2)], 1),
        (11, "Split", {"split": [1, 3]}, [normal(4)], 2),
        (9, "Slice", {"starts": [1], "ends": [-1], "axes": [1]}, [normal(2, 5)], 1),
        (10, "Pad", {"pads": [1, -1], "value": 2.0}, [normal(4)], 1),
        (10, "Clip", {"min": -0.5}, [normal(9)], 1),
        (9, "TopK", {"k": 2}, [normal(3, 5)], 2),
        (10, "Resize", {"mode": "linear"}, [normal(1, 1, 3, 4), np.float32([1, 1, 2, 1.5])], 1),
        (10, "Resize", {}, [normal(1, 1, 5, 6), np.float32([1, 1, 0.6, 1.5])], 1),
        (21, "DepthToSpace", {"blocksize": 2}, [normal(0, 4, 2, 2)], 1),
        (21, "SpaceToDepth", {"blocksize": 2}, [normal(0, 1, 2, 2)], 1),
        (21, "Slice", {}, [normal(5), *np.array([[-9], [-99], [0], [-1]])], 1),
        (
            21,
            "ConvTranspose",
            {"group": 2, "strides": [2], "pads": [1, 0]},
            [normal(2, 4, 5), normal(4, 3, 3)],
            1,
        ),
        (
            21,
            "MaxPool",
            {"kernel_shape": [2, 3], "ceil_mode": 1, "strides": [2, 2]},
            [normal(2, 3, 5, 6)],
            2,
        ),
        (
            21,
            "LSTM",
            {"direction": "bidirectional", "hidden_size": 2},
            [normal(5, 3, 4), normal(2, 8, 4), normal(2, 8, 2), normal(2, 16), LENGTHS],
            3,
        ),
        (
            21,
            "LSTM",
            {"input_forget": 1, "hidden_size": 2},
            [normal(5, 3, 4), normal(1, 8, 4), normal(1, 8, 2)],
            3,
        ),
        (
            21,
            "GRU",
            {"linear_before_reset": 1, "hidden_size": 2},
            [normal(5, 3, 4), normal(1, 6, 4), normal(1, 6, 2), normal(1, 12), LENGTHS],
            2,
        ),
    ],
)
def test_old_opsets_and_rare_attributes_agree_with_onnxruntime(
    opset, op, attributes, inputs, outputs
):
    helper = onnx.helper
    names, results = [f"x{k}" for k in range(len(inputs))], [f"y{k}" for k in range(outputs)]
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in zip(names, inputs)
    ]
    node = helper.make_node(op, names, results, **attributes)
    graph = helper.make_graph(
        [node], "g", declared, list(map(helper.make_empty_tensor_value_info, results))
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
    function, params = from_onnx(model)
    assert_close(function(params, *inputs), in_runtime(model, *inputs, check=False))


def test_lstm_clips_the_input_of_every_activation():
    text = """g (float[1, 1, 1] x, float[1, 4, 1] w, float[1, 1, 1] c) => (float[1, 1, 1, 1] y) {
        y = LSTM<hidden_size = 1, clip = 0.5>(x, w, w, "", "", c, c)
    }"""
    function, params = from_onnx(parse(text))
    (y,) = function(params, np.ones((1, 1, 1)), np.ones((1, 4, 1)), np.full((1, 1, 1), 9.0))
    assert_close(y.ravel(), np.float32([np.tanh(0.5) / (1 + np.exp(-0.5))]))
