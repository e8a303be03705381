"""Special functions. SciPy evaluates them, and compiled code has routines for the common ones."""

from funcarr.primitives.special.bessel import *
from funcarr.primitives.special.bessel_orders import *
from funcarr.primitives.special.densities import *
from funcarr.primitives.special.error import *
from funcarr.primitives.special.gamma import *
from funcarr.primitives.special.hypergeometric import *
from funcarr.primitives.special.incomplete import *
from funcarr.primitives.special.integrals import *
from funcarr.primitives.special.logarithmic import *
from funcarr.primitives.special.softmax import *
from funcarr.primitives.special.zeta import *
