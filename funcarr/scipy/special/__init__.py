"""Special functions, under SciPy's names. Integers become float64, and floats keep their dtype."""

from funcarr.eager.precision import follow_precision
from funcarr.nn import logsumexp
from funcarr.scipy.special import (
    bessel,
    error_functions,
    gamma_functions,
    harmonics,
    integrals,
    logarithmic,
    series,
)
from funcarr.scipy.special.bessel import *
from funcarr.scipy.special.error_functions import *
from funcarr.scipy.special.gamma_functions import *
from funcarr.scipy.special.harmonics import *
from funcarr.scipy.special.integrals import *
from funcarr.scipy.special.logarithmic import *
from funcarr.scipy.special.series import *

__all__ = ["logsumexp"]
__all__ += bessel.__all__
__all__ += error_functions.__all__
__all__ += gamma_functions.__all__
__all__ += harmonics.__all__
__all__ += integrals.__all__
__all__ += logarithmic.__all__
__all__ += series.__all__


follow_precision(__name__)
