"""Seeing values inside transformed code. The three context managers are also in `funcarr`."""

from funcarr.debug.compiles import disable_jit, log_compiles
from funcarr.debug.nans import debug_nans
from funcarr.debug.printing import callback, print

__all__ = ["callback", "debug_nans", "disable_jit", "log_compiles", "print"]
