"""One declaration for each operation, by family.

Rules refer to other primitives through this package, as `p.name`, so families may use each other.
"""

if __name__ != "funcarr.primitives":
    raise ImportError("import this package as `funcarr.primitives`, or it is loaded twice")

from funcarr.core.constant import constant as constant
from funcarr.primitives.arithmetic import *
from funcarr.primitives.bits import *
from funcarr.primitives.checks import *
from funcarr.primitives.conversion import *
from funcarr.primitives.cumulative import *
from funcarr.primitives.decompositions import *
from funcarr.primitives.fourier import *
from funcarr.primitives.grams import *
from funcarr.primitives.indexing import *
from funcarr.primitives.lapack import *
from funcarr.primitives.lengths import *
from funcarr.primitives.linalg import *
from funcarr.primitives.logic import *
from funcarr.primitives.matrices import *
from funcarr.primitives.products import *
from funcarr.primitives.reductions import *
from funcarr.primitives.shaping import *
from funcarr.primitives.sliding import *
from funcarr.primitives.sorting import *
from funcarr.primitives.sparse_lu import *
from funcarr.primitives.special import *
from funcarr.primitives.unary import *
from funcarr.primitives.views import *
from funcarr.primitives.windows import *

# isort: split
from funcarr.primitives import ranges as ranges  # which builds on the special functions
from funcarr.primitives import sliding as sliding
