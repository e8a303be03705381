"""Keeping BLAS to one thread while a compiled program runs.

Its threads and ours would fight over the cores, which can cost a factor of a hundred. So programs
share out their own calls, and leave BLAS its threads only for very large ones.
"""

import functools
import os
import threading
from typing import Any

from funcarr.core.backend import Shortcut

SMALLEST_THREADED_WORK, LARGEST_SERIAL_WORK = 5e3, 3e8


@functools.cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _OneThread:
    """The first program to start sets the limit, and the last to finish lifts it."""

    def __init__(self) -> None:
        self.lock, self.users, self.counts = threading.Lock(), 0, list[int]()

    def __enter__(self) -> None:
        with self.lock:
            self.users += 1
            if self.users == 1:
                self.counts = [library.get_num_threads() for library in _libraries()]
                self._set([1] * len(self.counts))

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self._set(self.counts)

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(_libraries(), counts):
            library.set_num_threads(count)

    def after_fork(self) -> None:
        if self.users:
            self._set(self.counts)
        self.lock, self.users = threading.Lock(), 0


_one_thread = _OneThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_one_thread.after_fork)


def on_one_thread(entry: Shortcut) -> Shortcut:
    def limited(args: Any, kwargs: Any) -> Any:
        with _one_thread:
            return entry(args, kwargs)

    return limited
