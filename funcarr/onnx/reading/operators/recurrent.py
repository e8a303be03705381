"""Recurrent layers, each a `scan` for each direction."""

from collections.abc import Callable
from typing import Any

from funcarr import lax
from funcarr import numpy as jnp
from funcarr.core.array import Array
from funcarr.onnx.reading.importer import Importer, parameters
from funcarr.onnx.reading.operators import elementwise

__all__ = ["IMPORTERS"]


def _activations(names: list[str], alphas: Any, betas: Any, clip: float | None) -> list[Any]:
    """Each takes the next alpha and beta, if it has a use for them."""
    settings = {"alpha": list(alphas or ()), "beta": list(betas or ())}
    importers = {name.lower(): f for name, f in elementwise.IMPORTERS.items()}

    def activation(name: str) -> Callable[[Array], Any]:
        if name.lower() not in importers:
            raise NotImplementedError(f"funcarr has no recurrent activation {name}")
        f = importers[name.lower()]
        own = {k: v.pop(0) for k, v in settings.items() if v and k in parameters(f).parameters}
        return lambda x: f(x if clip is None else jnp.clip(x, -clip, clip), **own)

    return list(map(activation, names))


def _plain(state: Any, x: Array, r: Array, bias: Array, f: Any, **_: Any) -> Any:
    return [f[0](x + state[0] @ r.T + bias)]


def _gated(state: Any, x: Array, r: Array, bias: Array, f: Any, variant: int, **_: Any) -> Any:
    h, n = state[0], 2 * r.shape[1]
    keep, reset = jnp.split(f[0](x[:, :n] + h @ r[:n].T + bias[:n]), 2, -1)
    recalled = reset * (h @ r[n:].T + bias[n:]) if variant else (reset * h) @ r[n:].T + bias[n:]
    return [(1 - keep) * f[1](x[:, n:] + recalled) + keep * h]


def _long_short(
    state: Any, x: Array, r: Array, bias: Array, f: Any, variant: int, peep: Any
) -> Any:
    h, c = state
    admit, emit, keep, new = jnp.split(x + h @ r.T + bias, 4, -1)
    peep = (0, 0, 0) if peep is None else jnp.split(peep, 3)
    admit = f[0](admit + peep[0] * c)
    c = (1 - admit if variant else f[0](keep + peep[2] * c)) * c + admit * f[1](new)
    return [f[0](emit + peep[1] * c) * f[2](c), c]


def _one_way(cell: Any, x: Array, state: Any, lengths: Any, reverse: bool, **weights: Any) -> Any:
    def step(state: Any, row: Any) -> Any:
        following = cell(state, row[0], **weights)
        if lengths is None:
            return following, following[0]
        going = (row[1] < lengths)[:, None]
        kept = [jnp.where(going, new, old) for new, old in zip(following, state)]
        return kept, jnp.where(going, following[0], 0)

    state, rows = lax.scan(step, state, (x, jnp.arange(len(x))), reverse=reverse)
    return rows, *state


def _recurrent(cell: Any, states: int, defaults: list[str]) -> Importer:
    def layer(
        x: Any, w: Array, r: Array, bias: Any = None, lengths: Any = None, h: Any = None,
        c: Any = None, peep: Any = None, *, activation_alpha: Any = None,
        activation_beta: Any = None, activations: Any = None, clip: float | None = None,
        direction: str = "forward", hidden_size: int = 0, input_forget: int = 0, layout: int = 0,
        linear_before_reset: int = 0,
    ) -> Any:  # fmt: skip
        if layout:
            x, h, c = (v if v is None else v.swapaxes(0, 1) for v in (x, h, c))
        f = _activations(activations or defaults * len(w), activation_alpha, activation_beta, clip)
        bias = jnp.zeros((len(w), 2 * w.shape[1]), x.dtype) if bias is None else bias
        blank, ways = jnp.zeros((x.shape[1], r.shape[2]), x.dtype), []
        for k in range(len(w)):
            own, recurrent = jnp.split(bias[k], 2)
            state = [blank if v is None else v[k] for v in (h, c)[:states]]
            ways.append(_one_way(
                cell, x @ w[k].T + own, state, lengths, k == 1 or direction == "reverse",
                r=r[k], bias=recurrent, f=f[k * len(defaults) :],
                variant=input_forget or linear_before_reset, peep=None if peep is None else peep[k],
            ))  # fmt: skip
        rows, *last = (jnp.stack(parts, -3) for parts in zip(*ways))
        if layout:
            return rows.transpose(2, 0, 1, 3), *(v.swapaxes(0, 1) for v in last)
        return rows, *last

    return layer


IMPORTERS: dict[str, Importer] = {
    "RNN": _recurrent(_plain, 1, ["Tanh"]),
    "GRU": _recurrent(_gated, 1, ["Sigmoid", "Tanh"]),
    "LSTM": _recurrent(_long_short, 2, ["Sigmoid", "Tanh", "Tanh"]),
}
