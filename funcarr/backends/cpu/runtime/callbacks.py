"""Compiled code calling a primitive's NumPy evaluation."""

import ctypes
import functools
import struct
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from funcarr.compiler.ir.loops import Evaluation
from funcarr.core.primitive import quiet_context
from funcarr.core.types import ArrayType, NDArray
from funcarr.primitives import kinds
from funcarr.primitives.workers import allowed_threads

# An elementwise function that has no generated code is a slow one, so short blocks repay a thread.
_SHORTEST_BLOCK, _MOST_BLOCKS = 4096, 16


def _view(location: int, type: ArrayType) -> NDArray:
    memory: Any = (ctypes.c_char * type.nbytes).from_address(location) if type.size else None
    return np.ndarray(type.shape, type.dtype, memory)


def callback(
    evaluation: Evaluation, types: Sequence[ArrayType], results: int
) -> Callable[[int], None]:
    """An evaluation as a function of the address of its arguments' addresses."""
    is_elementwise = isinstance(evaluation.primitive, kinds.Elementwise)
    blocks = min(_MOST_BLOCKS, types[-1].size // _SHORTEST_BLOCK) if is_elementwise else 1
    addresses, count = struct.Struct(f"{len(types)}q"), len(types) - results

    @functools.lru_cache(2)  # a loop passes the same buffers again and again
    def views(packed: bytes) -> tuple[list[NDArray], list[NDArray]]:
        arrays = list(map(_view, addresses.unpack(packed), types))
        return arrays[:count], arrays[count:]

    def evaluate(location: int) -> None:
        operands, outputs = views(ctypes.string_at(location, addresses.size))
        if blocks > 1:
            _in_blocks(evaluation, operands, outputs, blocks)
        else:
            _evaluate_into(evaluation, operands, outputs)

    return evaluate


def _evaluate_into(evaluation: Evaluation, operands: list[NDArray], outputs: list[NDArray]) -> None:
    primitive, params = evaluation
    found = quiet_context().run(primitive.evaluate, *operands, **params)
    for output, value in zip(outputs, primitive.as_list(found)):
        np.copyto(output, value, casting="unsafe")


def _in_blocks(
    evaluation: Evaluation, operands: list[NDArray], outputs: list[NDArray], count: int
) -> None:
    """On threads, as NumPy's loops let go of the GIL. The blocks do not depend on their number."""

    def split(arrays: list[NDArray]) -> Iterator[list[NDArray]]:
        parts = (np.array_split(x.reshape(-1), count) if x.ndim else [x] * count for x in arrays)
        return map(list, zip(*parts))

    with ThreadPoolExecutor(allowed_threads()) as threads:
        evaluate = functools.partial(_evaluate_into, evaluation)
        list(threads.map(evaluate, split(operands), split(outputs)))
