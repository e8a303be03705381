"""`with one_thread:` holds every BLAS in the process to one thread."""

import functools
import os
import threading
from typing import Any


@functools.cache
def libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _OneThread:
    """The first to enter sets the limit, and the last to leave lifts it."""

    def __init__(self) -> None:
        self.lock, self.users, self.counts = threading.Lock(), 0, list[int]()

    def __enter__(self) -> None:
        with self.lock:
            self.users += 1
            if self.users == 1:
                self.counts = [library.get_num_threads() for library in libraries()]
                self._set([1] * len(self.counts))

    def __exit__(self, *exception: object) -> None:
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
