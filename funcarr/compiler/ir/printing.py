"""The loop IR as text."""

from collections.abc import Sequence

from funcarr.compiler.ir.buffers import Buffer, Place
from funcarr.compiler.ir.loops import Branch, Loop, Nest, Procedure, Statement, Tile
from funcarr.scalar.affine import Counter


def show(
    statements: Sequence[Statement], indent: str = "", names: dict[Buffer, str] | None = None
) -> str:
    """The statements as text, for people. Buffers are named by their place."""
    known = {} if names is None else names

    def name(buffer: Buffer) -> str:
        number = buffer.slot if buffer.place is Place.ARGUMENT else len(known)
        return known.setdefault(buffer, f"{buffer.place.name.lower()}{number}")

    lines = []
    for s in statements:
        lines.append(indent + _heading(s))
        if isinstance(s, Nest):
            sources = ", ".join(map(name, s.uses[0]))
            for (buffer, index), _, combine, _ in s.stores:
                if buffer in s.uses[1]:
                    lines.append(
                        f"{indent}  {name(buffer)}{list(index)} {combine or ''}= f({sources})"
                    )
        lines += [show(block, indent + "  ", known) for block in s.blocks if block]
    return "\n".join(lines)


def _heading(s: Statement) -> str:
    if isinstance(s, Nest):
        return f"for {s.shape}:  # about {s.cost} instructions"
    if isinstance(s, Tile):
        return f"tile {s.extent} by {s.block} in {s.chunk.extent} chunks:"
    if isinstance(s, Loop):
        return f"repeat {s.trips}:" if isinstance(s.control, Counter) else "while:"
    if isinstance(s, Branch):
        return "branch:"
    if isinstance(s.callee, Procedure):
        return "call a procedure"
    return f"call {s.callee if isinstance(s.callee, str) else s.callee.primitive}"
