"""Time MiniLM, imported from ONNX, beside onnxruntime. Above 1, funcarr is faster.

It downloads the model from Hugging Face. Under `jit` the two take turns, at several sizes.
"""

import statistics
import time

import numpy as onp
import onnxruntime
from deep import SETTLE_SECONDS, TURNS, turn
from huggingface_hub import hf_hub_download

import funcarr

SIZES = [(1, 16), (1, 64), (4, 32), (1, 512), (16, 128), (4, 512)]  # sentences, and their tokens


def settled_turn(call):
    time.sleep(SETTLE_SECONDS)
    return turn(call)


def compare(label, ours, theirs):
    start = time.perf_counter()
    ours()
    first = time.perf_counter() - start
    turns = [(settled_turn(ours), settled_turn(theirs)) for _ in range(TURNS)]
    own, peer = (1e3 * statistics.median(column) for column in zip(*turns))
    print(f"{label:40}{own:10.2f}{peer:13.2f}{peer / own:8.2f}{1e3 * first:12.0f}", flush=True)


def main():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    (encoder, params), session = funcarr.onnx.from_onnx(path), onnxruntime.InferenceSession(path)
    compiled = funcarr.jit(encoder)

    def race(label, function, size):
        words = onp.random.default_rng(0).integers(1000, 9000, size)
        inputs = words, onp.ones_like(words), onp.zeros_like(words)
        theirs = lambda: session.run(None, dict(zip(encoder.input_names, inputs)))
        compare(f"{size[0]} × {size[1]}, {label}", lambda: function(params, *inputs), theirs)
        onp.testing.assert_allclose(compiled(params, *inputs)[0], theirs()[0], atol=1e-4)

    print(f"{'ms':40}{'funcarr':>10}{'onnxruntime':>13}{'ratio':>8}{'first call':>12}")
    for size in SIZES:
        race("under jit", compiled, size)
    race("without jit", encoder, (4, 32))
    loss = lambda *args: (encoder(*args)[0] ** 2).mean()
    race("the gradient in all weights", funcarr.jit(funcarr.grad(loss)), (4, 32))


if __name__ == "__main__":
    main()
