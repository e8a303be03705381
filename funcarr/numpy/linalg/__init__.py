"""NumPy's linear algebra on stacks of matrices, which is also the Array API's `linalg`."""

from numpy.linalg import LinAlgError as LinAlgError

from funcarr.lax.exports import export_gathered as _export_gathered
from funcarr.numpy.linalg.decompositions import *
from funcarr.numpy.linalg.norms import *
from funcarr.numpy.linalg.products import *
from funcarr.numpy.linalg.rank import *
from funcarr.numpy.linalg.solving import *

_export_gathered(__name__)
