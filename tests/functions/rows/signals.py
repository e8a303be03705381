"""Signals and images, against SciPy."""

import numpy as np
import scipy.ndimage

from tests.functions.table import row, uniform

X, IMAGE, TAPS = uniform(23), uniform(6, 7), uniform(2, 3)
ROWS_OF_SIGNALS, Z = uniform(2, 19), uniform(5, 4, dtype=complex)
PLACES = uniform(2, 3, 5, low=-9, high=15)


def signal_row(name, *args, **kwargs):
    return row(f"scipy.signal.{name}", *args, **kwargs)


def sampled(order, mode, x=IMAGE):
    theirs = f"grid-{mode}" if mode in ("constant", "wrap") else mode
    reference = lambda x, c, *_: scipy.ndimage.map_coordinates(x, c, None, order, theirs, 3)
    return row("scipy.ndimage.map_coordinates", x, PLACES, order, mode, 3, reference=reference)


def zoomed(order):
    def reference(x, shape, *_):
        factors = np.divide(shape, x.shape)
        return scipy.ndimage.zoom(x, factors, order=order, mode="nearest", grid_mode=True)

    return reference


def shifted(x, shape, axes, scale, translation, *_):
    offset = (0.5 - translation) / scale - 0.5
    return scipy.ndimage.affine_transform(x, np.diag(1 / scale), offset, shape, order=1)


MOVED = IMAGE, (4, 5), (0, 1), np.array([1.3, 1.1]), np.array([-0.7, -0.41]), "linear"

ROWS = [
    signal_row("convolve", X, X[:4], "same"),
    signal_row("convolve", X[:4], X, "same"),
    signal_row("convolve", uniform(3, 4, 2), uniform(2, 5, 2)),
    signal_row("convolve", TAPS, IMAGE, "valid", "fft"),
    signal_row("correlate", Z, Z[:2, :2], "same"),
    signal_row("convolve2d", TAPS, IMAGE, "same"),
    signal_row("convolve2d", IMAGE, TAPS, "same", "wrap"),
    signal_row("convolve2d", IMAGE, TAPS, "full", "fill", 2.0),
    signal_row("correlate2d", IMAGE, TAPS, "same", "symm"),
    signal_row("correlate2d", Z[:2, :2], Z, "valid"),
    signal_row("fftconvolve", IMAGE, TAPS[:1], "same", 1),
    signal_row("fftconvolve", Z, TAPS),
    signal_row("detrend", ROWS_OF_SIGNALS.T, 0, bp=[5, 6]),
    signal_row("stft", ROWS_OF_SIGNALS.T, 2.0, nperseg=6, boundary="odd", axis=0),
    signal_row("stft", X, 1.0, X[:5] ** 2, 5, 1, 8, "linear", False, None, False),
    signal_row("istft", Z, 3.0),
    signal_row("istft", Z, 1.0, ("tukey", 0.3), 4, 3, None, False, True, 1, 0),
    signal_row(
        "csd", ROWS_OF_SIGNALS, X[None, :19], nperseg=7, scaling="spectrum", average="median"
    ),
    signal_row("welch", X, 5.0, "hamming", 8, 6, average="median"),
    signal_row("welch", X.astype(np.float32), nperseg=8, then=lambda found, xp: found[1]),
    row("scipy.fft.dct", IMAGE),
    row("scipy.fft.dct", Z, 3, 7, 0, "ortho"),
    row("scipy.fft.idct", IMAGE.astype(np.float32), n=4),
    row("scipy.fft.dctn", IMAGE, s=(1, 2), norm="ortho"),
    row("scipy.fft.idctn", IMAGE, 3, axes=(1, 0)),
    row("scipy.fft.idctn", IMAGE[:1, :2], norm="forward"),
    *(sampled(1, mode) for mode in ("constant", "nearest", "wrap", "mirror", "reflect")),
    sampled(0, "mirror", IMAGE[:1]),
    sampled(1, "constant", (40 * IMAGE).astype(np.int16)),
    row("image.resize", IMAGE, (9, 3), "nearest", reference=zoomed(0)),
    row("image.resize", IMAGE, (13, 4), "linear", False, reference=zoomed(1)),
    row("image.resize", IMAGE, (2, 7), "area", reference=lambda x, *_: x.reshape(2, 3, 7).mean(1)),
    row("image.scale_and_translate", *MOVED, reference=shifted),
    row("image.scale_and_translate", *MOVED, False, reference=shifted),
]
