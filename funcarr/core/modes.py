"""What each thread is doing: its innermost trace, its options, and the switches for debugging."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias, TypeVar

if TYPE_CHECKING:
    from funcarr.core.array import Array
    from funcarr.core.primitive import Primitive
    from funcarr.core.program import Equation, Params, Program
    from funcarr.core.tracing import Trace

Result = TypeVar("Result")
Role: TypeAlias = Literal["value", "derivative", "transpose"]


class Watcher(Protocol):
    """What does all computing while `debug_nans` is on."""

    def apply(
        self, primitive: Primitive[Result], operands: Sequence[Array], params: Params
    ) -> Result:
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


class _State(threading.local):
    trace: Trace | None = None
    watcher: Watcher | None = None
    jit_disabled = False
    is_debugging = False  # either of the two above, for hot paths to read at once
    on_compile: Callable[..., None] | None = None
    options = 0  # the bits below. What is traced under some is never used under others.
    # Whether 64 bits give way to 32 just now, as they do outside funcarr's own code.
    narrows = False


state = _State()
IN_32_BITS, UNCHECKED, COARSE = 1, 2, 4


@contextlib.contextmanager
def switched(name: str, value: object) -> Iterator[None]:
    """Set a field of `state` for a while."""

    def switch(value: object) -> None:
        setattr(state, name, value)
        state.is_debugging = state.jit_disabled or state.watcher is not None

    before = getattr(state, name)
    switch(value)
    try:
        yield
    finally:
        switch(before)


def outside_traces() -> contextlib.AbstractContextManager[None]:
    """For work that is done at once in the middle of a trace, such as a callback."""
    return switched("trace", None)
