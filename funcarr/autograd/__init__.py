"""autograd's public API, on funcarr's transforms. Outside a derivative all arrays are NumPy's.

>>> import funcarr.autograd.numpy as np
>>> from funcarr.autograd import grad
>>> grad(lambda scale, x: scale * np.sum(x**2), argnum=1)(3.0, np.array([1.0, 2.0]))
array([ 6., 12.])
"""

from funcarr.autograd import builtins, differential_operators, extend, numpy
from funcarr.autograd.builtins import dict, isinstance, list, tuple, type
from funcarr.autograd.differential_operators import *
from funcarr.autograd.extend import primitive
from funcarr.autograd.namespaces import submodules

__all__ = [
    "builtins",
    "dict",
    "extend",
    "isinstance",
    "list",
    "numpy",
    "primitive",
    "tuple",
    "type",
]
__all__ += differential_operators.__all__

__getattr__ = submodules(__name__, "core", "misc", "scipy", "test_util", "tracer")
