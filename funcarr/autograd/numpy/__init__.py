"""All of NumPy. A function that is given a traced array is funcarr's, and so has derivatives."""

import numpy as _np

from funcarr.autograd import namespaces as _namespaces
from funcarr.autograd.numpy import fft, linalg, numpy_boxes, overrides, random
from funcarr.autograd.numpy.overrides import *

__all__ = ["fft", "linalg", "numpy_boxes", "random"]
__all__ += [name for name in _np.__all__ if name[0] != "_"]
__getattr__ = _namespaces.mirror(__name__, _np, overrides.TRACED.get, _namespaces.counterparts(_np))
