"""Dividing a module into pieces, so that LLVM compiles some while the next are being written.

Code has no address of the outside in it. It reads them from the table that `links` points to, which
is made when it is loaded. So it can be stored, and its functions reach each other in the same way.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from funcarr.backends.cpu import tuning
from funcarr.backends.llvm.builder import Function, Module, Value

_SYMBOL = re.compile(r"@([\w.]+)")


def linked(f: Function, number: int, is_hoisted: bool) -> Value:
    """An entry of the table."""
    load = f.pure if is_hoisted else f.here
    table = load("load ptr, ptr @links, !invariant.load !{}", "ptr", 1)
    return load(f"load ptr, {f.offset(table, 8 * number)}, !invariant.load !{{}}", "ptr", 1)


class Part(NamedTuple):
    """A function of the program, and the piece that has it."""

    piece: int
    name: str


class Pieces:
    """Takes functions as they are finished. With `threads` to compile them, it sends pieces off."""

    def __init__(
        self, module: Module, threads: int = 1, send: Callable[[str], object] = lambda _: None
    ) -> None:
        self.module, self._threads, self._send = module, threads, send
        self._bodies: list[str] = []
        self._piece = self._sent = self._lines = 0

    def add(self, function: Function) -> Part:
        body = str(function)
        # Pieces grow with the program, so that a long one has few.
        due = max(tuning.SHORTEST_PIECE, self._sent // (tuning.PIECES_PER_THREAD * self._threads))
        if (lines := body.count("\n")) >= due and 2 * self._lines >= due:
            self._send_rest()  # which need not wait for a long function
        self._bodies.append(body)
        self._lines += lines
        part = Part(self._piece, function.name)
        if self._lines >= due and function.name != "main":
            self._send_rest()
        return part

    def _send_rest(self) -> None:
        if self._threads > 1:
            self._send(self.rest())
            self._piece, self._sent = self._piece + 1, self._sent + self._lines
            self._bodies, self._lines = [], 0

    def rest(self) -> str:
        """The piece not sent yet, with its own copy of the routines and constants that it uses."""
        routines = {f.name: f for f in self.module.functions if f.prefix == "internal"}
        used, pending = {"links": "@links = global ptr null"}, list(self._bodies)
        while pending:
            for name in sorted(set(_SYMBOL.findall(pending.pop())).difference(used)):
                if name in routines:
                    pending.append(used.setdefault(name, str(routines[name])))
                else:
                    used[name] = self.module.definitions[name]
        return self.module.text([*used.values(), *self._bodies])
