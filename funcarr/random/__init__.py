"""Random numbers as pure functions of a key, which is split to get more.

For the same key and dtype, `bits`, `split`, `fold_in` and `uniform` give JAX's default stream, and
`normal` does to rounding. Samples are float64 or int64 unless a dtype is given.
"""

from funcarr.lax.exports import export_gathered as _export_gathered
from funcarr.random.choices import *
from funcarr.random.continuous import *
from funcarr.random.counts import *
from funcarr.random.gammas import *
from funcarr.random.keys import *
from funcarr.random.multivariate import *

_export_gathered(__name__)
