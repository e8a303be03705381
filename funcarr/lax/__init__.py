"""Control flow, and operations that are closer to the primitives than NumPy's."""

from funcarr.lax import linalg as linalg
from funcarr.lax.arrays import *
from funcarr.lax.bits import *
from funcarr.lax.collectives import *
from funcarr.lax.control_flow import *
from funcarr.lax.convolution import *
from funcarr.lax.elementwise import *
from funcarr.lax.exports import export_gathered as _export_gathered
from funcarr.lax.fourier import *
from funcarr.lax.implicit import *
from funcarr.lax.indexing import *
from funcarr.lax.ordering import *
from funcarr.lax.products import *
from funcarr.lax.reductions import *
from funcarr.lax.scans import *
from funcarr.lax.slicing import *
from funcarr.lax.windows import *

# These pass pytrees on to the user's functions, and convert their leaves as a transform does.
_CONTROL = (
    "associative_scan cond custom_linear_solve custom_root fori_loop map scan switch while_loop"
)
_export_gathered(__name__, "linalg", leaving=_CONTROL.split())
