"""What the rows for signals and images do not show."""

import numpy
import pytest

import funcarr.numpy as np
from funcarr import grad, image
from funcarr.scipy import fft, ndimage, signal, stats
from tests.checks import close, refused

LINE = numpy.array([3.0, 1, 4, 1, 5, 9, 2])
# What JAX 0.10.2 gives for `resize(LINE, (3,), method, antialias)`.
SHRUNK = {
    ("linear", True): [2.357142857, 3.117647059, 5.642857143],
    ("cubic", True): [2.245967742, 3.201465201, 5.657258065],
    ("cubic-pytorch", False): [1.296296296, 1.0, 7.240740741],
    ("lanczos3", True): [2.107113047, 3.333960192, 5.688809926],
    ("lanczos5", False): [1.175479206, 1.0, 6.603372218],
    ("area", True): [2.285714286, 3.0, 5.428571429],
}


@pytest.mark.parametrize("method, antialias", SHRUNK)
def test_filters_are_those_of_jax(method, antialias):
    close(image.resize(LINE, (3,), method, antialias), SHRUNK[method, antialias], 1e-8)
    moved = image.scale_and_translate(LINE, (3,), (0,), [3 / 7], [0.0], method, antialias)
    close(moved, SHRUNK[method, antialias], 1e-8)


@pytest.mark.parametrize("antialias", [True, False])
def test_a_translation_by_whole_pixels_has_the_slope_between_both_sides(antialias):
    def middle(shift):
        return image.scale_and_translate(LINE, (7,), (0,), [1.0], shift, "linear", antialias)[3]

    close(grad(middle)(np.zeros(1)), [(LINE[2] - LINE[4]) / 2])


def test_a_missing_pixel_spoils_only_its_neighbours():
    holed = np.ones(50).at[0].set(np.nan)
    close(image.resize(holed, (100,), "cubic")[8:], numpy.ones(92))


@pytest.mark.parametrize("order", [0, 1])
def test_a_missing_coordinate_gives_nan(order):
    close(ndimage.map_coordinates(LINE, [[np.nan, 2]], order, "nearest"), [np.nan, 4])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_narrow_floats_stay_narrow(dtype):
    x = np.asarray(LINE, dtype)
    results = [
        signal.convolve(x, x, method="fft"), signal.convolve2d(x[None], x[None]), signal.detrend(x),
        image.resize(x, (9,), "cubic"), ndimage.map_coordinates(x, [LINE / 3], 1), stats.sem(x),
    ]  # fmt: skip
    assert [y.dtype for y in results] == [x.dtype] * len(results)
    assert fft.dct(x).dtype == signal.welch(x)[1].dtype == "float32"


def test_segments_that_do_not_overlap_are_put_back_together():
    spectra = signal.stft(LINE, window="boxcar", nperseg=4, noverlap=0)[2]
    close(signal.istft(spectra, window="boxcar", noverlap=0)[1][:7], LINE)


@pytest.mark.parametrize(
    "kind, phrase, call",
    [
        (ValueError, "must fit", lambda: signal.convolve([[1, 2]], [[1], [2]], "valid")),
        (ValueError, "empty", lambda: signal.fftconvolve([], LINE)),
        (ValueError, "breakpoints", lambda: signal.detrend(LINE, bp=8)),
        (ValueError, "noverlap", lambda: signal.welch(LINE, nperseg=4, noverlap=4)),
        (ValueError, "longer than", lambda: signal.stft(LINE, window=np.ones(8))),
        (NotImplementedError, "types 2 and 3", lambda: fft.dct(LINE, 1)),
        (NotImplementedError, "orders 0 and 1", lambda: ndimage.map_coordinates(LINE, [LINE], 3)),
        (ValueError, "1 coordinates", lambda: ndimage.map_coordinates(LINE, [LINE, LINE], 1)),
        (ValueError, "each axis", lambda: image.resize(LINE, (2, 2), "linear")),
        (ValueError, "'lanczos3'", lambda: image.resize(LINE, (2,), "lanczos")),
        (ValueError, "NaN", lambda: stats.rankdata([1, np.nan], nan_policy="raise")),
    ],
)
def test_mistakes(kind, phrase, call):
    with refused(kind, phrase):
        call()
