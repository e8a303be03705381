"""`to_torch`: an `Exported` program as a `torch.autograd.Function`.

Every rule applies the function again, to a derived program, so PyTorch's transforms compose.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, ParamSpec

import ml_dtypes
import numpy as np
import torch

from funcarr.core.array import Array
from funcarr.core.devices import CPU
from funcarr.core.keys import BoundedCache
from funcarr.core.modes import outside_traces
from funcarr.core.tracer import is_weak
from funcarr.core.types import ArrayType, DType, NDArray, is_inexact
from funcarr.foreign.exported import Exported
from funcarr.foreign.leaves import Rebuild, taken_apart
from funcarr.foreign.remembered import SIGNATURES_KEPT
from funcarr.foreign.tracing import exported_call
from funcarr.pytree import PyTree
from funcarr.transforms.flags import Flags, chosen, cut, present, spread
from funcarr.transforms.pickling import made_by
from funcarr.transforms.record import as_leaf

P = ParamSpec("P")
_BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)


def _on_host(x: torch.Tensor) -> NDArray:
    """On the same memory. PyTorch itself refuses a tensor that is on another device."""
    plain = x.detach().resolve_conj().resolve_neg()
    is_brain = x.dtype is torch.bfloat16  # which NumPy lacks
    data: NDArray = plain.view(torch.int16).numpy().view(_BFLOAT16) if is_brain else plain.numpy()
    return data


def _tensor(data: NDArray) -> torch.Tensor:
    """It takes over the memory."""
    if data.dtype == _BFLOAT16:
        return torch.from_numpy(data.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(data)


def _type_of(x: torch.Tensor) -> ArrayType:
    return ArrayType(tuple(x.shape), _on_host(torch.empty(0, dtype=x.dtype, device="cpu")).dtype)


def _run(held: Exported, operands: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    arrays = list(map(Array, map(_on_host, operands), held.program.input_types))
    with outside_traces():
        return tuple(_tensor(y.buffer) for y in held.executables["cpu", CPU](arrays))


def applied(held: Exported, operands: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    """The results. Values are saved for the operands that need a gradient, if any does."""
    moving = tuple(torch.is_grad_enabled() and x.requires_grad for x in operands)
    results: Sequence[torch.Tensor] = _Operation.apply(held, moving, *operands)
    return results[: len(held.program.outputs)]


def _saving(held: Exported, moving: Flags) -> Exported:
    return held.halves(moving).first if any(moving) else held


class _Operation(torch.autograd.Function):  # type: ignore[misc]
    """From a program, which operands move, and the operands, to the results and what is saved."""

    @staticmethod
    def forward(*inputs: Any) -> tuple[torch.Tensor, ...]:
        return _run(_saving(*inputs[:2]), inputs[2:])

    @staticmethod
    def setup_context(context: Any, inputs: Sequence[Any], outputs: Sequence[torch.Tensor]) -> None:
        context.held, context.moving, *operands = inputs
        saved = outputs[len(context.held.program.outputs) :]
        context.saved_count = len(saved)
        context.mark_non_differentiable(*saved)
        context.set_materialize_grads(False)  # a zero times the NaN of an unused result is NaN
        context.save_for_backward(*operands, *saved)
        context.save_for_forward(*operands)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        """PyTorch's complex gradients are the conjugates of funcarr's cotangents."""
        moving, known = tuple(context.needs_input_grad[2:]), context.saved_tensors
        first, linear, moving_results = context.held.halves(moving)
        if moving != context.moving:  # an outer transform of `torch.func` moves other operands
            operands = known[: len(moving)]
            known = *operands, *applied(first, operands)[len(moving_results) :]
        given = chosen(gradients, moving_results)
        pull = linear.transposed((False,) * len(known) + (True,) * sum(moving), present(given))
        found = applied(pull, [*known, *(x.conj() for x in given if x is not None)])
        return None, None, *spread((x.conj() for x in found), moving)

    @staticmethod
    def jvp(context: Any, *tangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        held, given = context.held, [t for t in tangents[2:] if t is not None]
        found = applied(held.pushed(present(tangents[2:])), [*context.saved_tensors, *given])
        inexact = [is_inexact(type.dtype) for type in held.program.output_types]
        return *spread(found, inexact), *[None] * context.saved_count

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], *inputs: Any) -> tuple[object, object]:
        (held, moving), operands = cut(inputs, 2)
        mapped, flags = _saving(held, moving).batched(info.batch_size, present(axes[2:]))
        moved = [x if axis is None else x.movedim(axis, 0) for x, axis in zip(operands, axes[2:])]
        return tuple(applied(mapped, moved)), tuple(0 if flag else None for flag in flags)


def _as_tensor(x: object) -> torch.Tensor:
    return x if isinstance(x, torch.Tensor) else _tensor(np.array(as_leaf(x, "`to_torch` got")))


def exported(fun: Callable[P, PyTree]) -> Callable[P, PyTree]:
    known: BoundedCache[Hashable, tuple[Exported, Rebuild]] = BoundedCache(SIGNATURES_KEPT)

    @made_by("to_torch", fun, exported, fun)
    def on_tensors(*args: P.args, **kwargs: P.kwargs) -> PyTree:
        leaves, arguments, key = taken_apart((args, kwargs))
        operands, weak = list(map(_as_tensor, leaves)), tuple(map(is_weak, leaves))
        key = key, weak, *((x.shape, x.dtype) for x in operands)
        held, rebuild = known.get(key) or known.remember(
            key, exported_call("to_torch", fun, arguments, list(map(_type_of, operands)), weak)
        )
        return rebuild(applied(held, operands))

    return on_tensors
