"""Control flow, and operations that are closer to the primitives than NumPy's."""

from funcarr.lax import (
    arrays,
    bits,
    control_flow,
    convolution,
    elementwise,
    implicit,
    indexing,
    linalg,
    ordering,
    products,
    reductions,
    scans,
    slicing,
    windows,
)
from funcarr.lax.arrays import *
from funcarr.lax.bits import *
from funcarr.lax.control_flow import *
from funcarr.lax.convolution import *
from funcarr.lax.elementwise import *
from funcarr.lax.implicit import *
from funcarr.lax.indexing import *
from funcarr.lax.ordering import *
from funcarr.lax.products import *
from funcarr.lax.reductions import *
from funcarr.lax.scans import *
from funcarr.lax.slicing import *
from funcarr.lax.windows import *

__all__ = ["linalg"]
__all__ += arrays.__all__
__all__ += bits.__all__
__all__ += control_flow.__all__
__all__ += convolution.__all__
__all__ += elementwise.__all__
__all__ += implicit.__all__
__all__ += indexing.__all__
__all__ += ordering.__all__
__all__ += products.__all__
__all__ += reductions.__all__
__all__ += scans.__all__
__all__ += slicing.__all__
__all__ += windows.__all__
