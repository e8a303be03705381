"""NumPy's functions, for arrays that can be differentiated, batched and compiled."""

from funcarr.core.array import bind_namespace as _bind_namespace
from funcarr.numpy.ufuncs import *

_bind_namespace(globals())
