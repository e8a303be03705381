"""Fourier transforms of the last axes, with `lax`'s arguments."""

import enum
from collections.abc import Sequence

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.eager.plans import planned
from funcarr.lax.arrays import integers
from funcarr.lax.matrices import require_option
from funcarr.lax.promotion import promote_inexact
from funcarr.primitives.decompositions.shared import complex_dtype
from funcarr.primitives.rules import Operation

__all__ = ["FftType", "fft"]


class FftType(enum.IntEnum):
    """Which transform `fft` makes. Those with an R have a real signal and half of its spectrum."""

    FFT = 0
    IFFT = 1
    RFFT = 2
    IRFFT = 3


@planned(1)
def fft(x: ArrayLike, fft_type: FftType | str, fft_lengths: Sequence[int]) -> Array:
    """The transform of the last axes, along which the signal has the lengths `fft_lengths`.

    Unlike `funcarr.numpy.fft`, it neither cuts nor pads.
    """
    name = (fft_type if isinstance(fft_type, str) else FftType(fft_type).name).lower()
    require_option("fft_type", name, [kind.name.lower() for kind in FftType])
    x, lengths = p.at_least_single(promote_inexact(x)[0]), integers(fft_lengths)
    if name != "rfft":
        x = p.cast(x, complex_dtype(x.dtype))
    elif x.dtype.kind == "c":
        raise error(ValueError, f"rfft takes real input, not {x.dtype}")
    if not lengths:
        return x
    stored = (*lengths[:-1], lengths[-1] // 2 + 1) if name == "irfft" else lengths
    if x.shape[-len(lengths) :] != stored:
        raise error(ValueError, f"{name} of the lengths {lengths} cannot take {x.type}")
    size = {"size": lengths[-1]} if name == "irfft" else {}
    transform: Operation = getattr(p, name)
    return transform(x, axes=tuple(range(-len(lengths), 0)), norm="backward", **size)
