"""Recurrent layers, each a `scan` for each direction."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from funcarr import lax
from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.onnx.reading.importer import Floats, Importer, signature_of
from funcarr.onnx.reading.operators import elementwise

__all__ = ["IMPORTERS"]


_Activation: TypeAlias = Callable[[Array], Array]
_Advance: TypeAlias = Callable[["_Cell", list[Array], Array], list[Array]]


def _activations(
    names: list[str], alphas: Floats, betas: Floats, clip: float | None
) -> list[_Activation]:
    """Each takes the next alpha and beta, if it has a use for them."""
    settings = {"alpha": list(alphas or ()), "beta": list(betas or ())}
    importers = {name.lower(): f for name, f in elementwise.IMPORTERS.items()}

    def activation(name: str) -> _Activation:
        if name.lower() not in importers:
            raise NotImplementedError(f"funcarr has no recurrent activation {name}")
        f = importers[name.lower()]
        takes = signature_of(f).parameters
        own = {key: values.pop(0) for key, values in settings.items() if values and key in takes}
        return lambda x: f(x if clip is None else fnp.clip(x, -clip, clip), **own)

    return list(map(activation, names))


class _Cell(NamedTuple):
    """The steps of one direction. Each takes the state, and the input times its weights."""

    r: Array  # the weights of the state
    bias: Array
    f: list[_Activation]  # the activations, in the standard's order
    peepholes: Array | None
    input_forget: int
    linear_before_reset: int

    def rnn(self, state: list[Array], x: Array) -> list[Array]:
        return [self.f[0](x + state[0] @ self.r.T + self.bias)]

    def gru(self, state: list[Array], x: Array) -> list[Array]:
        (h,), r, bias, n = state, self.r, self.bias, 2 * self.r.shape[1]
        keep, reset = fnp.split(self.f[0](x[:, :n] + h @ r[:n].T + bias[:n]), 2, -1)
        if self.linear_before_reset:
            recalled = reset * (h @ r[n:].T + bias[n:])
        else:
            recalled = (reset * h) @ r[n:].T + bias[n:]
        return [(1 - keep) * self.f[1](x[:, n:] + recalled) + keep * h]

    def lstm(self, state: list[Array], x: Array) -> list[Array]:
        (h, c), (gate, of_input, of_output) = state, self.f[:3]
        admit, emit, keep, new = fnp.split(x + h @ self.r.T + self.bias, 4, -1)
        peep = (0, 0, 0) if self.peepholes is None else fnp.split(self.peepholes, 3)
        admit = gate(admit + peep[0] * c)
        keep = 1 - admit if self.input_forget else gate(keep + peep[2] * c)
        c = keep * c + admit * of_input(new)
        return [gate(emit + peep[1] * c) * of_output(c), c]


def _one_way(
    advance: _Advance,
    cell: _Cell,
    x: Array,
    state: list[Array],
    lengths: Array | None,
    reverse: bool,
) -> tuple[Array, ...]:
    """Every step's output, and then the last state. A sequence rests beyond its length."""

    def step(state: list[Array], row: tuple[Array, Array]) -> tuple[list[Array], Array]:
        following = advance(cell, state, row[0])
        if lengths is None:
            return following, following[0]
        going = (row[1] < lengths)[:, None]
        kept = [fnp.where(going, new, old) for new, old in zip(following, state)]
        return kept, fnp.where(going, following[0], 0)

    state, rows = lax.scan(step, state, (x, fnp.arange(len(x))), reverse=reverse)
    return rows, *state


def _recurrent(advance: _Advance, states: int, defaults: list[str]) -> Importer:
    def layer(
        x: Any, w: Array, r: Array, bias: Array | None = None, lengths: Array | None = None,
        h: Array | None = None, c: Array | None = None, peep: Array | None = None, *,
        activation_alpha: Floats = None, activation_beta: Floats = None,
        activations: list[str] | None = None, clip: float | None = None, direction: str = "forward",
        hidden_size: int = 0, input_forget: int = 0, layout: int = 0, linear_before_reset: int = 0,
    ) -> tuple[Array, ...]:  # fmt: skip
        if layout:
            x, h, c = (v if v is None else v.swapaxes(0, 1) for v in (x, h, c))
        f = _activations(activations or defaults * len(w), activation_alpha, activation_beta, clip)
        bias = fnp.zeros((len(w), 2 * w.shape[1]), x.dtype) if bias is None else bias
        blank, ways = fnp.zeros((x.shape[1], r.shape[2]), x.dtype), []
        for k in range(len(w)):
            own, recurrent = fnp.split(bias[k], 2)
            state = [blank if v is None else v[k] for v in (h, c)[:states]]
            cell = _Cell(
                r[k], recurrent, f[k * len(defaults) :], None if peep is None else peep[k],
                input_forget, linear_before_reset,
            )  # fmt: skip
            reverse = k == 1 or direction == "reverse"
            ways.append(_one_way(advance, cell, x @ w[k].T + own, state, lengths, reverse))
        rows, *last = (fnp.stack(parts, -3) for parts in zip(*ways))
        if layout:
            return rows.transpose(2, 0, 1, 3), *(v.swapaxes(0, 1) for v in last)
        return rows, *last

    return layer


IMPORTERS: dict[str, Importer] = {
    "RNN": _recurrent(_Cell.rnn, 1, ["Tanh"]),
    "GRU": _recurrent(_Cell.gru, 1, ["Sigmoid", "Tanh"]),
    "LSTM": _recurrent(_Cell.lstm, 2, ["Sigmoid", "Tanh", "Tanh"]),
}
