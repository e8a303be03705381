"""Keeping BLAS to one thread while a compiled program runs.

Its threads and ours would fight over the cores, which can cost a factor of a hundred. So programs
share out their own calls, and leave BLAS its threads only for very large ones.
"""

from funcarr.core.backend import Shortcut
from funcarr.primitives.blas_limit import one_thread

SMALLEST_THREADED_WORK, LARGEST_SERIAL_WORK = 5e3, 3e8


def on_one_thread(entry: Shortcut) -> Shortcut:
    def limited(args: object, kwargs: object) -> object:
        with one_thread:
            return entry(args, kwargs)

    return limited
