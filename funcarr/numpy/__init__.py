"""NumPy's functions, for arrays that can be differentiated, batched and compiled."""

import sys as _sys
import typing as _typing

import numpy as _numpy

from funcarr.lax.exports import export_gathered as _export_gathered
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
from funcarr.numpy import fft as fft
from funcarr.numpy import linalg as linalg
from funcarr.numpy.analysis import *

__array_api_version__ = "2024.12"
__array_namespace_info__ = _NamespaceInfo

_export_gathered(__name__, "fft", "linalg")

if not _typing.TYPE_CHECKING:  # a checker must see the functions before the methods made of them
    from funcarr.numpy.array_methods import install as _install

    _install()
_dispatch.teach(_numpy, _sys.modules[__name__])
_dispatch.teach(_numpy.fft, fft)
_dispatch.teach(_numpy.linalg, linalg)
_einops_backend.introduce(_sys.modules[__name__])
