"""Control flow, and operations that are closer to the primitives than NumPy's."""

from funcarr.lax import control_flow, elementwise
from funcarr.lax.control_flow import *
from funcarr.lax.elementwise import *

__all__ = []
__all__ += control_flow.__all__
__all__ += elementwise.__all__
