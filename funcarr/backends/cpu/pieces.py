"""Dividing a module into pieces that LLVM can compile at the same time.

Code has no address of the outside in it. It reads them from the table `links`, which is filled in
when it is loaded. So it can be stored, and a piece reaches another's functions in the same way.
"""

import re
from typing import NamedTuple

from funcarr.backends.cpu import tuning
from funcarr.backends.llvm.builder import Function, Module, Value

_SYMBOL = re.compile(r"@([\w.]+)")


def linked(f: Function, number: int) -> Value:
    """An entry of the table."""
    return f.pure(_load(number), "ptr", 1)


def _load(number: int) -> str:
    return f"load ptr, ptr getelementptr (ptr, ptr @links, i64 {number}), !invariant.load !{{}}"


class Pieces(NamedTuple):
    """Their IR, and for each entry that the table has gained, the piece and name of a function."""

    texts: list[str]
    exports: list[tuple[int, str]]


def divided(module: Module, links: int, most: int) -> Pieces:
    """`main` is in the first. Each has its own copy of the routines and constants that it uses."""
    bodies = {f.name: str(f) for f in module.functions}
    movable = {f.name: f for f in module.functions if f.prefix != "internal"}
    homes = _dealt({name: bodies[name].count("\n") for name in movable}, most)
    local = {
        name: text for name, text in (module.definitions | bodies).items() if name not in homes
    }
    exports: dict[str, int] = {}
    pieces = []
    for piece in range(max(homes.values()) + 1):
        parts = {name: bodies[name] for name, home in homes.items() if home == piece}
        pending = list(parts.values())
        while pending:
            for name in sorted(set(_SYMBOL.findall(pending.pop())).difference(parts)):
                if name in homes:
                    parts[name] = _relay(
                        movable[name], exports.setdefault(name, links + len(exports))
                    )
                elif name in local:
                    parts[name] = local[name]
                    pending += [local[name]] * (name in bodies)
        pieces.append(list(parts.values()))
    table = f"@links = global [{links + len(exports) + 1} x ptr] zeroinitializer"
    return Pieces(
        [module.text([table, *parts]) for parts in pieces], [(homes[x], x) for x in exports]
    )


def _dealt(lengths: dict[str, int], most: int) -> dict[str, int]:
    """Each function goes to the shortest piece, the longest function first."""
    totals = [0] * max(1, min(most, len(lengths), sum(lengths.values()) // tuning.SHORTEST_PIECE))
    homes = {}
    for name in sorted(lengths, key=lambda name: (name != "main", -lengths[name])):
        homes[name] = totals.index(min(totals))
        totals[homes[name]] += lengths[name]
    return homes


def _relay(function: Function, number: int) -> str:
    """What stands for a function of another piece."""
    arguments = ", ".join(map(str, function.parameters))
    body = f"%target = {_load(number)}\ntail call void %target({arguments})\nret void"
    return f"define internal {function.signature} #0 {{\n{body}\n}}"
