"""Fourier transforms."""

import numpy as np

from tests.functions.table import row, uniform

X, Z = uniform(3, 4, 5), uniform(3, 4, 5, dtype=complex)

ROWS = [
    row("numpy.fft.fft", X, 8),
    row("numpy.fft.ifft", Z, 3, axis=1, norm="ortho"),
    row("numpy.fft.rfft", X, axis=1),
    row("numpy.fft.rfft", X.astype(np.float32)),
    row("numpy.fft.irfft", Z, norm="forward"),
    row("numpy.fft.hfft", Z, 7),
    row("numpy.fft.ihfft", X),
    row("numpy.fft.fft2", Z),
    row("numpy.fft.ifft2", Z, (2, 6)),
    row("numpy.fft.rfft2", X, norm="ortho"),
    row("numpy.fft.irfft2", Z, (4, 5)),
    row("numpy.fft.fftn", Z, norm="forward"),
    row("numpy.fft.ifftn", X, axes=(2, 0)),
    row("numpy.fft.rfftn", X, (6, 4), (2, 0)),
    row("numpy.fft.irfftn", Z),
    row("numpy.fft.fftfreq", 5, np.array(0.1)),
    row("numpy.fft.rfftfreq", 6, 0.5),
    row("numpy.fft.fftshift", X),
    row("numpy.fft.ifftshift", X, axes=2),
]
