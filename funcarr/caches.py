"""Letting go of what has been traced and compiled."""

import sys

from funcarr.transforms import jit, runner


def clear_caches() -> None:
    """Free compiled code and pooled memory. Every jitted function is traced again when next called.

    The cache on disk stays.
    """
    for function in list(jit.alive):
        function.clear_cache()
    runner.clear_caches()
    if backend := sys.modules.get("funcarr.backends.cpu"):
        backend.clear_caches()
