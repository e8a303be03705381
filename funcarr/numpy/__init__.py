"""NumPy's functions, for arrays that can be differentiated, batched and compiled."""

import sys as _sys
import typing as _typing

import numpy as _numpy

from funcarr.numpy import dispatch as _dispatch
from funcarr.numpy import einops_backend as _einops_backend
from funcarr.numpy import ufunc_methods as _ufunc_methods  # noqa: F401  (gives ufuncs their methods)
from funcarr.numpy.conversion import *
from funcarr.numpy.creation import *
from funcarr.numpy.dtypes import *
from funcarr.numpy.dtypes import NamespaceInfo as _NamespaceInfo
from funcarr.numpy.editing import *
from funcarr.numpy.einstein import *
from funcarr.numpy.elementwise import *
from funcarr.numpy.exchange import *
from funcarr.numpy.grids import *
from funcarr.numpy.indexing import *
from funcarr.numpy.joining import *
from funcarr.numpy.logic import *
from funcarr.numpy.matrices import *
from funcarr.numpy.padding import *
from funcarr.numpy.positions import *
from funcarr.numpy.products import *
from funcarr.numpy.reductions import *
from funcarr.numpy.repeating import *
from funcarr.numpy.shapes import *
from funcarr.numpy.ufuncs import *

# isort: split
# These are written in terms of the functions above.
from funcarr.numpy import array_methods as _array_methods
from funcarr.numpy import fft as fft
from funcarr.numpy import linalg as linalg
from funcarr.numpy.analysis import *

__array_api_version__ = "2024.12"
__array_namespace_info__ = _NamespaceInfo

_PARTS = (
    "analysis", "conversion", "creation", "dtypes", "editing", "einstein", "elementwise",
    "exchange", "grids", "indexing", "joining", "logic", "matrices", "padding", "positions",
    "products", "reductions", "repeating", "shapes", "ufuncs",
)  # fmt: skip

if not _typing.TYPE_CHECKING:  # type checkers follow the star imports, but not this
    __all__ = ["fft", "linalg"]
    for _part in _PARTS:
        __all__ += _sys.modules[f"{__name__}.{_part}"].__all__

_array_methods.install()
_dispatch.teach(_numpy, _sys.modules[__name__])
_dispatch.teach(_numpy.fft, fft)
_dispatch.teach(_numpy.linalg, linalg)
_einops_backend.introduce(_sys.modules[__name__])
