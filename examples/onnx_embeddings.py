"""Import a sentence encoder from ONNX, compare it with onnxruntime, and take its gradient.

pip install '.[onnx]' onnxruntime huggingface-hub tokenizers
"""

import statistics
import time

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import funcarr
import funcarr.numpy as fnp

MODEL = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A cat sleeps on the windowsill in the afternoon sun.",
    "The kitten is napping by the window.",
    "Reverse mode gives every partial derivative for the price of a few evaluations.",
    "The train to the coast leaves at a quarter past nine.",
]


def timed(name, f):
    """Print how long the first call and later ones take, and return the result."""
    seconds = []
    for _ in range(21):
        start = time.perf_counter()
        result = f()
        seconds.append(time.perf_counter() - start)
    later = statistics.median(seconds[1:])
    print(f"{name:24} first call {seconds[0] * 1e3:7.0f} ms, then {later * 1e3:6.1f} ms")
    return result


def main():
    path = hf_hub_download(MODEL, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding(length=32)
    encodings = tokenizer.encode_batch(SENTENCES)
    fields = ("ids", "attention_mask", "type_ids")
    inputs = [np.array([getattr(e, field) for e in encodings]) for field in fields]

    start = time.perf_counter()
    encoder, params = funcarr.onnx.from_onnx(path)
    middle = time.perf_counter()
    session = onnxruntime.InferenceSession(path)
    end = time.perf_counter()
    print(f"Loading: funcarr {middle - start:.2f} s, onnxruntime {end - middle:.2f} s")

    feed = dict(zip(encoder.input_names, inputs))
    (wanted,) = timed("onnxruntime", lambda: session.run(None, feed))
    for name, f in [("funcarr", encoder), ("funcarr with jit", funcarr.jit(encoder))]:
        (got,) = timed(name, lambda f=f: f(params, *inputs))
        difference = np.abs(np.asarray(got) - wanted).max()
        print(f"{'':24} largest difference {difference:.1e}")
        assert difference < 1e-4

    def similarity(params, *inputs):
        """The cosine between the first two sentences' mean token vectors."""
        (tokens,) = encoder(params, *inputs)
        pooled = fnp.where(inputs[1][..., None] == 1, tokens, 0).sum(1)
        unit = pooled / fnp.linalg.norm(pooled, axis=1, keepdims=True)
        return unit[0] @ unit[1]

    gradient = funcarr.jit(funcarr.grad(similarity))
    slopes = timed("gradient with jit", lambda: gradient(params, *inputs))
    length = sum(float(fnp.sum(slope**2)) for slope in slopes.values()) ** 0.5
    step = 1e-2
    ahead, behind = (
        similarity({name: w + h / length * slopes[name] for name, w in params.items()}, *inputs)
        for h in (step, -step)
    )
    measured = float(ahead - behind) / (2 * step)
    print(f"Slope along the gradient: {length:.4f}, by finite differences {measured:.4f}")
    assert abs(measured - length) < 1e-2 * length


if __name__ == "__main__":
    main()
