"""The collectives on lists of NumPy arrays. Arrays of one dtype travel together."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from funcarr.core.types import ArrayType, NDArray
from funcarr.distributed.world import communicator, require_agreement
from funcarr.scalar.formats import is_half

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

__all__ = ["all_gather", "broadcast", "psum"]

_LONGEST_MESSAGE = 1 << 30  # in bytes. Open MPI's counts have 32 bits, though MPICH's have 64.


def psum(arrays: Sequence[NDArray]) -> list[NDArray]:
    def add(world: "Intracomm", flat: NDArray) -> NDArray:
        from mpi4py import MPI

        total = flat.astype(np.float32) if is_half(flat.dtype) else flat  # which MPI cannot add
        for piece in _pieces(total):
            world.Allreduce(MPI.IN_PLACE, piece)
        return total.astype(flat.dtype, copy=False)

    return _exchange("psum", add, arrays)


def all_gather(arrays: Sequence[NDArray]) -> list[NDArray]:
    def collect(world: "Intracomm", flat: NDArray) -> NDArray:
        rows = np.empty((world.size, flat.size), flat.dtype)
        if flat.nbytes <= _LONGEST_MESSAGE:
            world.Allgather(flat.view(np.uint8), rows.view(np.uint8))
        else:  # a piece of every row would not be contiguous
            rows[world.rank] = flat
            for root, row in enumerate(rows):
                _copy(world, row, root)
        return rows

    return _exchange("all_gather", collect, arrays)


def broadcast(arrays: Sequence[NDArray], root: int) -> list[NDArray]:
    return _exchange(f"broadcast from rank {root}", functools.partial(_copy, root=root), arrays)


def _copy(world: "Intracomm", flat: NDArray, root: int) -> NDArray:
    for piece in _pieces(flat):
        world.Bcast(piece.view(np.uint8), root)
    return flat


def _pieces(flat: NDArray) -> list[NDArray]:
    step = _LONGEST_MESSAGE // flat.itemsize
    return [flat[start : start + step] for start in range(0, flat.size, step)]


def _exchange(
    name: str, send: Callable[["Intracomm", NDArray], NDArray], arrays: Sequence[NDArray]
) -> list[NDArray]:
    """`send` may overwrite the joined elements, and returns them along its last axis."""
    require_agreement(_described(name, *[ArrayType(x.shape, x.dtype) for x in arrays]))
    results = list(arrays)
    for dtype in dict.fromkeys(x.dtype for x in arrays):
        group = {k: x for k, x in enumerate(arrays) if x.dtype == dtype}
        received, start = send(communicator(), np.concatenate(list(group.values()), None)), 0
        for k, x in group.items():
            piece = received[..., start : start + x.size]
            results[k] = piece.reshape(received.shape[:-1] + x.shape)
            start += x.size
    return results


@functools.lru_cache(256)
def _described(name: str, *types: ArrayType) -> str:
    return f"{name} of {', '.join(map(str, types))}"
