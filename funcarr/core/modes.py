"""What each thread is doing: its innermost trace, and the switches that `funcarr.debug` sets."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

if TYPE_CHECKING:
    from funcarr.core.array import Array
    from funcarr.core.primitive import Primitive
    from funcarr.core.program import Equation, Params, Program
    from funcarr.core.tracing import Trace

__all__ = ["Role", "Watcher", "modes", "open_blocks", "state", "switched"]

Role: TypeAlias = Literal["value", "derivative", "transpose"]


class _State(threading.local):
    trace: Trace | None = None


state = _State()


class Watcher(Protocol):
    """What does all computing while `debug_nans` is on."""

    def apply(self, primitive: Primitive[Any], operands: Sequence[Array], params: Params) -> Any:
        """The result of one operation outside any trace."""

    def run(
        self, program: Program, arguments: Sequence[Array], results: int | None = None
    ) -> list[Array]:
        """The outputs. If only the first `results` are for the user, the rest are saved values."""

    def located(self, new: Equation, start: FrameType) -> Equation:
        """The equation with its origin, for a trace that was entered in the frame `start`."""

    def following(self, equations: Iterable[Equation], role: Role) -> Iterator[Equation]:
        """The equations. What is recorded while one is being worked on takes its origin."""

    def blames(self, x: Array) -> bool:
        """Whether the array carries more than its value, and so cannot become a literal."""


class _Modes(threading.local):
    watcher: Watcher | None = None
    jit_disabled = False
    on_compile: Callable[..., None] | None = None


modes = _Modes()

# An entry for each `switched` block in any thread. Hot paths test this, as it is quicker to read.
open_blocks: list[None] = []


@contextlib.contextmanager
def switched(name: str, value: Any) -> Iterator[None]:
    """Set one of the modes for this thread."""
    before = getattr(modes, name)
    open_blocks.append(None)
    setattr(modes, name, value)
    try:
        yield
    finally:
        setattr(modes, name, before)
        open_blocks.pop()
