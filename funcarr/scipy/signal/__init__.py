"""Convolution and spectra, under SciPy's names. Integers become floats, as in JAX."""

from funcarr.eager.precision import follow_precision
from funcarr.scipy.signal.convolution import *
from funcarr.scipy.signal.spectra import *
from funcarr.scipy.signal.trends import *

__all__ = [
    "convolve", "convolve2d", "correlate", "correlate2d", "csd", "detrend", "fftconvolve", "istft",
    "stft", "welch",
]  # fmt: skip


follow_precision(__name__)
