"""Compiled code calling a primitive's NumPy evaluation."""

import ctypes
import functools
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from funcarr.compiler.ir.loops import Evaluation
from funcarr.core.primitive import Primitive, quiet_context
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
    blocks = min(_MOST_BLOCKS, _block_count(evaluation.primitive, types))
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


def _block_count(primitive: Primitive[object], types: Sequence[ArrayType]) -> int:
    if isinstance(primitive, kinds.Elementwise):
        return types[-1].size // _SHORTEST_BLOCK
    if isinstance(primitive, kinds.Library) and primitive.block_of_rows:
        return min(math.prod(types[0].shape[:-1]), types[0].size // primitive.block_of_rows)
    return 1


def _evaluate_into(evaluation: Evaluation, operands: list[NDArray], outputs: list[NDArray]) -> None:
    primitive, params = evaluation
    found = quiet_context().run(primitive.evaluate, *operands, **params)
    for output, value in zip(outputs, primitive.as_list(found)):
        np.copyto(output, value, casting="unsafe")


def _in_blocks(
    evaluation: Evaluation, operands: list[NDArray], outputs: list[NDArray], count: int
) -> None:
    """On threads, as NumPy's loops let go of the GIL. The blocks do not depend on their number."""

    is_elementwise = isinstance(evaluation.primitive, kinds.Elementwise)

    def blocks(x: NDArray) -> list[NDArray]:
        flat = x.reshape(-1) if is_elementwise else x.reshape(-1, x.shape[-1])
        return np.array_split(flat, count) if x.ndim else [x] * count

    def split(arrays: list[NDArray]) -> Iterator[list[NDArray]]:
        return map(list, zip(*map(blocks, arrays)))

    with ThreadPoolExecutor(allowed_threads()) as threads:
        evaluate = functools.partial(_evaluate_into, evaluation)
        list(threads.map(evaluate, split(operands), split(outputs)))
