"""`with one_thread:` holds every BLAS in the process to one thread."""

import ctypes
import functools
import os
import sys
import threading
from typing import Any

_ACCELERATE = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
_SINGLE_THREADED = 1


@functools.cache
def libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@functools.cache
def _accelerate() -> ctypes.CDLL | None:
    """Apple's BLAS, which threadpoolctl does not know, if it can be limited: from macOS 15 on."""
    library = ctypes.CDLL(_ACCELERATE) if sys.platform == "darwin" else None
    return library if hasattr(library, "BLASSetThreading") else None


def limit_this_thread() -> None:
    """Accelerate has a setting for each thread, so a worker that may call BLAS starts with this."""
    if accelerate := _accelerate():
        accelerate.BLASSetThreading(_SINGLE_THREADED)


class _EarlierSettings(threading.local):
    """Accelerate's setting as this thread found it, for each `with` that it is inside."""

    def __init__(self) -> None:
        self.stack = list[int]()


class _OneThread:
    """The first to enter sets the limit, and the last to leave lifts it."""

    def __init__(self) -> None:
        self.lock, self.users, self.counts = threading.Lock(), 0, list[int]()
        self.earlier = _EarlierSettings()

    def __enter__(self) -> None:
        if accelerate := _accelerate():
            self.earlier.stack.append(accelerate.BLASGetThreading())
            limit_this_thread()
        with self.lock:
            self.users += 1
            if self.users == 1:
                self.counts = [library.get_num_threads() for library in libraries()]
                self._set([1] * len(self.counts))

    def __exit__(self, *exception: object) -> None:
        if accelerate := _accelerate():
            accelerate.BLASSetThreading(self.earlier.stack.pop())
        with self.lock:
            self.users -= 1
            if not self.users:
                self._set(self.counts)

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(libraries(), counts):
            library.set_num_threads(count)

    def after_fork(self) -> None:
        if self.users:
            self._set(self.counts)
        self.lock, self.users = threading.Lock(), 0


one_thread = _OneThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=one_thread.after_fork)
