"""`debug_nans`: arrays that carry blame, and when it becomes an error."""

import contextlib
import sys
import weakref
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.lines import is_users, user_frame
from funcarr.core.modes import state, switched
from funcarr.core.primitive import Primitive, quiet_context, result_type
from funcarr.core.program import Equation, Params, Program
from funcarr.core.types import ArrayType, NDArray
from funcarr.debug.blame import Interpreter, Value
from funcarr.debug.origins import Walks, running_origin
from funcarr.lax.keywords import by_keyword

__all__ = ["debug_nans"]

_TRANSFORMS = ("funcarr.transforms.", "funcarr.lax.control_flow", "funcarr.debug.", "functools")


class _Blamed(Array):
    """An array with NaNs or infinities that an operation made. Reading it raises."""

    __slots__ = ("blame", "ticket", "watcher")

    def __init__(self, data: NDArray, type: ArrayType, blame: NDArray, watcher: "_Watcher") -> None:
        super().__init__(data, type)
        self.blame, self.watcher, self.ticket = blame, watcher, object()

    def concrete(self, use: str, keeps_derivative: bool = True) -> NDArray:
        if state.watcher is self.watcher:
            self.watcher.complain([self], f"It reached {use}")
        return self.buffer

    def block_until_ready(self) -> Array:
        self.concrete("`block_until_ready`")
        return self

    def __repr__(self) -> str:
        return repr(Array(self.buffer, self.type))  # for debuggers and tracebacks


class _Made(NamedTuple):
    blame: int
    array: weakref.ref[Array]
    is_result: bool  # the last thing that a call of funcarr made, and so no by-product


class _Unused:
    """The blamed arrays that no operation has used, which are the results of plain code.

    One that was dropped still counts, unless it was a by-product within a call of funcarr.
    """

    def __init__(self) -> None:
        self._arrays: dict[object, _Made] = {}
        self._last_call: object = None
        self._last_made: list[object] = []

    def update(self, used: Sequence[Array], made: Sequence[Array]) -> None:
        frame = user_frame()
        call = id(frame), frame.f_code, frame.f_lasti
        for ticket in self._last_made:
            if call == self._last_call and ticket in self._arrays:
                self._arrays[ticket] = self._arrays[ticket]._replace(is_result=False)
        for x in used:
            if isinstance(x, _Blamed):
                self._arrays.pop(x.ticket, None)
        blamed = [x for x in made if isinstance(x, _Blamed)]
        for x in blamed:
            self._arrays[x.ticket] = _Made(int(x.blame.max()), weakref.ref(x), is_result=True)
        self._last_call, self._last_made = call, [x.ticket for x in blamed]

    def blames(self) -> list[int]:
        return [x.blame for x in self._arrays.values() if x.is_result or x.array() is not None]


class _Watcher(Walks):
    """The state of one `debug_nans` block."""

    def __init__(self) -> None:
        super().__init__()
        self.interpreter = Interpreter()
        self.unused = _Unused()

    def blames(self, x: Array) -> bool:
        return isinstance(x, _Blamed) and x.watcher is self

    def apply(self, primitive: Primitive[Any], operands: Sequence[Array], params: Params) -> Any:
        types = primitive.as_list(result_type(primitive, [x.type for x in operands], params))
        step, values = Equation(primitive, (), params, ()), self._values(operands)
        outputs = quiet_context().run(self.interpreter.apply, step, values, running_origin())
        results = list(map(self._array, outputs, types))
        if not primitive.has_effect:  # to print a value is not to mask it
            self.unused.update(operands, results)
        return results if primitive.multiple_results else results[0]

    def run(
        self, program: Program, arguments: Sequence[Array], results: int | None = None
    ) -> list[Array]:
        values = quiet_context().run(
            self.interpreter.run, program, self._values(arguments), running_origin()
        )
        outputs = list(map(self._array, values, program.output_types))
        self.unused.update(arguments, outputs[:results])
        if state.trace is None and _is_called_by_user():
            self.complain(outputs[:results], "It reached the result of the call")
        return outputs

    def complain(self, arrays: Sequence[Array], reached: str) -> None:
        """Raise if any of these arrays has blame."""
        blames = [int(x.blame.max()) for x in arrays if isinstance(x, _Blamed)]
        if blames:
            self.unused.update(arrays, ())
            raise error(FloatingPointError, f"{self.interpreter.explain(max(blames))}\n{reached}")

    def _values(self, arrays: Sequence[Array]) -> list[Value]:
        return [
            Value(x.buffer, x.blame if isinstance(x, _Blamed) and x.watcher is self else None)
            for x in arrays
        ]

    def _array(self, value: Value, type: ArrayType) -> Array:
        data = value.data[...]  # a row of a vector is a NumPy scalar
        if value.blame is None or not value.blame.any():
            return Array(data, type)
        return _Blamed(data, type, value.blame, self)


def _is_called_by_user() -> bool:
    """If instead a function of funcarr's has called the transform, it may yet mask the result."""
    frame: FrameType | None = sys._getframe()
    while frame and not is_users(frame):
        if not frame.f_globals["__name__"].startswith(_TRANSFORMS):
            return False
        frame = frame.f_back
    return True


@by_keyword("new_val")
@contextlib.contextmanager
def debug_nans(enable: bool = True) -> Iterator[None]:
    """Raise `FloatingPointError` for the operation that first made a NaN or infinity in a result.

    Values that are masked, or that were not finite to begin with, pass. A transform raises when it
    returns. A plain operation raises when its result is read, or at the end of the block if
    nothing has used it. Everything runs on NumPy meanwhile, in this thread only.

    >>> import funcarr, funcarr.numpy as np
    >>> try:
    ...     with funcarr.debug_nans():
    ...         funcarr.jit(lambda x: 2 * np.log(x))(-1.0)
    ... except FloatingPointError as found:
    ...     print(str(found).splitlines()[0])
    `log` made a NaN in the forward pass
    """
    if bool(enable) == bool(state.watcher):
        yield
        return
    if state.trace is not None:
        raise error(
            RuntimeError,
            f"`debug_nans` must go around the call of `{state.trace.name}`, not in its function",
        )
    watcher = _Watcher()
    with switched("watcher", watcher if enable else None):
        yield
    if blames := watcher.unused.blames():
        explanation = watcher.interpreter.explain(max(blames))
        raise FloatingPointError(f"{explanation}\nIt reached a result of the `debug_nans` block")
