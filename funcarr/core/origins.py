"""Which of the user's lines made each traced value, for leak reports and for `debug_nans`."""

from types import FrameType

from funcarr.core.errors import LeakedTracerError, error
from funcarr.core.lines import Line, forget_calls, is_early_call, user_line
from funcarr.core.modes import Watcher
from funcarr.core.program import Equation, Var
from funcarr.core.types import ArrayType


class Origins:
    """The source line of each variable of one trace."""

    called_at: Line | None = None
    watcher: Watcher | None = None
    start: FrameType  # with a watcher, the frame that entered the trace

    def __init__(self) -> None:
        self.lines: dict[Var, Line] = {}

    def note(self, equations: list[Equation], type: ArrayType, recurs: bool) -> bool:
        """Note the last equation's line, and say whether to note the next one's.

        That is slow, so a trace that `recurs` on every call does it in the first calls only.
        """
        last = equations[-1]
        if self.watcher:
            equations[-1] = self.watcher.located(last, self.start)
        elif recurs and not self.lines and not is_early_call((last.primitive, type)):
            return False
        self.lines.update(dict.fromkeys(last.outputs, user_line()))
        return True

    def close(self) -> None:
        self.called_at = user_line()
        if self.watcher:
            del self.start

    def leaked(self, var: Var, type: ArrayType, transform: str) -> Exception:
        if var in self.lines:
            origin = f"It was made at {self.lines[var]}\n  and used"
        elif self.called_at:
            origin = f"It was an argument in the call at {self.called_at}\n  and was used"
        else:
            forget_calls()
            origin = "Lines are noted in a function's first calls only; the next will note them. "
            origin += "It was used"
        return error(
            LeakedTracerError,
            f"a traced {type} leaked out of `{transform}`. Return it from the transformed "
            "function; do not keep it in a list, an attribute or a global, or pass it to a thread."
            f"\n  {origin}",
        )
