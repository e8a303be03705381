"""Random numbers as pure functions of a key, which is split to get more.

For the same key and dtype, `bits`, `split`, `fold_in` and `uniform` give JAX's default stream, and
`normal` does to rounding. Samples are float64 or int64 unless a dtype is given.
"""

from funcarr.random import choices, continuous, counts, gammas, keys, multivariate
from funcarr.random.choices import *
from funcarr.random.continuous import *
from funcarr.random.counts import *
from funcarr.random.gammas import *
from funcarr.random.keys import *
from funcarr.random.multivariate import *

__all__ = []
__all__ += choices.__all__
__all__ += continuous.__all__
__all__ += counts.__all__
__all__ += gammas.__all__
__all__ += keys.__all__
__all__ += multivariate.__all__
