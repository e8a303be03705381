"""`numpy.fft`, with derivatives."""

import numpy as _np

from funcarr.autograd import namespaces as _namespaces

__all__ = list(_np.fft.__all__)
__getattr__ = _namespaces.mirror(__name__, _np.fft, _namespaces.counterparts(_np.fft))
