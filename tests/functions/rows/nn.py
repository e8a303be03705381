"""`nn`, against its formulas. What takes a key is tested statistically."""

import numpy as np
from scipy import special

from funcarr import nn, random
from tests.functions.table import row, uniform

X, CUBE = uniform(4, 6, low=-8, high=8), uniform(2, 3, 4)
MASK = np.arange(6) % 4 > 0


def elu(x, alpha=1):
    return np.where(x > 0, x, alpha * np.expm1(x))


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def masked(function):
    return lambda x, where: function(np.where(where, x, -np.inf), -1)


def standardized(x, where=True):
    return (x - x.mean(-1, keepdims=True, where=where)) / np.sqrt(
        x.var(-1, keepdims=True, where=where) + 1e-5
    )


def attention(q, k, v, bias=0, seen=True):
    k, v = (np.repeat(x, q.shape[-2] // k.shape[-2], -2) for x in (k, v))
    scores = np.einsum("...tnh,...snh->...nts", q, k) / np.sqrt(q.shape[-1]) + bias
    weights = np.nan_to_num(special.softmax(np.where(seen, scores, -np.inf), -1))
    residual = special.logsumexp(scores, -1).swapaxes(-1, -2)
    return np.einsum("...nts,...snh->...tnh", weights, v), residual


ACTIVATIONS = {
    "celu": elu,
    "elu": elu,
    "gelu": gelu,
    "glu": lambda x: x[:, :3] * special.expit(x[:, 3:]),
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hard_silu": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "hard_tanh": lambda x: np.clip(x, -1, 1),
    "identity": lambda x: x,
    "leaky_relu": lambda x: np.maximum(x, x / 100),
    "log_sigmoid": special.log_expit,
    "log_softmax": lambda x: special.log_softmax(x, -1),
    "logmeanexp": lambda x: np.log(np.exp(x).mean()),
    "logsumexp": special.logsumexp,
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "selu": lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772),
    "sigmoid": special.expit,
    "silu": lambda x: x * special.expit(x),
    "soft_sign": lambda x: x / (1 + abs(x)),
    "softmax": lambda x: special.softmax(x, -1),
    "softplus": lambda x: np.logaddexp(x, 0),
    "sparse_plus": lambda x: np.where(abs(x) < 1, (x + 1) ** 2 / 4, np.maximum(x, 0)),
    "sparse_sigmoid": lambda x: np.clip((x + 1) / 2, 0, 1),
    "squareplus": lambda x: (x + np.sqrt(x * x + 4)) / 2,
    "standardize": standardized,
    "tanh": np.tanh,
}

QKV = uniform(2, 5, 4, 3), uniform(2, 6, 2, 3), uniform(2, 6, 2, 3, seed=1)
TARGET, SOURCE = np.indices((5, 6))
LENGTHS = {"query_seq_lengths": np.array([3, 5]), "key_value_seq_lengths": np.array([6, 2])}
UNPADDED = np.array([[TARGET < 3], [SOURCE < 2]])


def attention_row(*args, seen, **kwargs):
    reference = lambda *xs, **_: attention(*xs, seen=seen)[0]
    return row("nn.dot_product_attention", *args, reference=reference, **kwargs)


ROWS = [
    *(row(f"nn.{name}", X, reference=function) for name, function in ACTIVATIONS.items()),
    row("nn.celu", X, np.array(2.0), reference=lambda x, a: a * elu(x / a)),
    row("nn.gelu", X, False, reference=lambda x, _: x * special.ndtr(x)),
    row("nn.log1mexp", abs(X), reference=lambda x: np.log(1 - np.exp(-x))),
    row("nn.softmax", CUBE.astype("f4"), (0, 2), reference=special.softmax),
    row("nn.softmax", X, where=MASK, reference=masked(special.softmax)),
    row("nn.log_softmax", X, where=MASK, reference=masked(special.log_softmax), smooth=False),
    row("nn.logsumexp", X, 1, uniform(6), True, True, reference=special.logsumexp),
    row("nn.logsumexp", uniform(5, dtype=complex), return_sign=True, reference=special.logsumexp),
    row("nn.logmeanexp", X, 1, MASK, reference=lambda x, _, m: np.log(np.exp(x[:, m]).mean(1))),
    row("nn.standardize", X, where=MASK, reference=standardized),
    row("nn.one_hot", np.array([2, 0, 3]), 3, reference=lambda x, n: np.eye(4)[x, :n]),
    row(
        "nn.dot_product_attention",
        *(x[0] for x in QKV),
        uniform(4, 5, 6),
        return_residual=True,
        reference=lambda *xs, **_: attention(*xs),
        smooth=False,
    ),
    attention_row(*QKV, uniform(5, 6), is_causal=True, seen=SOURCE <= TARGET),
    attention_row(
        *QKV, mask=MASK, local_window_size=(2, 1), seen=MASK & (abs(SOURCE - TARGET + 0.5) < 2)
    ),
    attention_row(*QKV, **LENGTHS, seen=UNPADDED),
]

ELSEWHERE = {
    **{f"nn.initializers.{name}": "test_nn.py" for name in nn.initializers.__all__},
    **{f"random.{name}": "test_random.py" for name in random.__all__},
}
