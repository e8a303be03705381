"""A compiled program as plain data, and loading that into this process."""

import ctypes
from typing import NamedTuple, TypeAlias

import numpy as np

from funcarr.backends.cpu.machine import NativeCode
from funcarr.backends.cpu.pieces import Part
from funcarr.backends.cpu.runtime import callbacks
from funcarr.backends.cpu.runtime.entry import runtime
from funcarr.compiler.ir.loops import Evaluation
from funcarr.compiler.passes.memory import Arena
from funcarr.core.types import ArrayType, NDArray
from funcarr.primitives import fortran
from funcarr.primitives.checks import Failure


class Callback(NamedTuple):
    """An evaluation on arguments of these types, the last few of which are its results."""

    evaluation: Evaluation
    types: tuple[ArrayType, ...]
    results: int


Link: TypeAlias = str | Part | Callback | NDArray
"""What code has the address of. A name is that of a Fortran routine or of one of the run time's."""


class Image(NamedTuple):
    """The object code of each piece, and what it takes to call it.

    Attributes:
        spare_slots: How many the frame needs beyond the arguments', for calls of inner programs.
    """

    objects: list[bytes]
    links: list[Link]
    failures: list[Failure]
    arena: Arena
    spare_slots: int
    uses_threads: bool
    limits_blas: bool
    releases_gil: bool


def function_address(name: str) -> int:
    return runtime().functions.get(name) or fortran.routine(name)


class Loaded:
    """An image's code, with all that it has the addresses of."""

    def __init__(self, image: Image) -> None:
        self._pieces, self._referenced = list(map(NativeCode, image.objects)), list[object]()
        self._table = (ctypes.c_int64 * len(image.links))(*map(self._address, image.links))
        for piece in self._pieces:
            ctypes.c_int64.from_address(piece.address("links")).value = ctypes.addressof(
                self._table
            )
        self.main = self._pieces[-1].address("main")

    def _address(self, link: Link) -> int:
        if isinstance(link, str):
            return function_address(link)
        if isinstance(link, Part):
            return self._pieces[link.piece].address(link.name)
        if isinstance(link, Callback):
            self._referenced.append(function := callbacks.callback(*link))
            return id(function)
        self._referenced.append(table := np.ascontiguousarray(link))
        return table.ctypes.data
