"""Saying what a long compilation is doing, to someone who is watching a terminal."""

import sys
import threading

from funcarr.core.program import Program

_PATIENCE_SECONDS, _FEWEST_WATCHED = 3.0, 100  # a program of fewer equations never takes so long


def _count(program: Program) -> int:
    return sum(1 + sum(map(_count, e.subprograms())) for e in program.equations)


class Progress:
    """Around a compilation, which sets `stage`. The line that it writes is erased at the end."""

    def __init__(self, program: Program) -> None:
        self.stage, self._done = "simplifying it", threading.Event()
        is_seen = bool(sys.stderr) and not sys.stderr.closed and sys.stderr.isatty()
        self._size = _count(program) if is_seen else 0
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> "Progress":
        if self._size >= _FEWEST_WATCHED:
            self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        if self._watcher.is_alive():
            self._watcher.join()

    def _watch(self) -> None:
        width, pause = 0, _PATIENCE_SECONDS
        while not self._done.wait(pause):
            line = f"funcarr is compiling {self._size:,} operations: {self.stage}"
            print(f"\r{line:{width}}", end="", file=sys.stderr, flush=True)
            width, pause = max(width, len(line)), 0.5
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)
