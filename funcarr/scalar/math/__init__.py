"""Elementary functions of float32 and float64 expressions, within 2 ulp over the whole domain.

They use only instructions that round alike everywhere, so every target gives the same bits.
"""

from funcarr.scalar.math.exponential import *
from funcarr.scalar.math.hyperbolic import *
from funcarr.scalar.math.inverse_trigonometric import *
from funcarr.scalar.math.logarithm import *
from funcarr.scalar.math.logistic import *
from funcarr.scalar.math.powers import *
from funcarr.scalar.math.remainder import *
from funcarr.scalar.math.representation import *
from funcarr.scalar.math.trigonometric import *
