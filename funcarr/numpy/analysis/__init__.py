"""Sorting, statistics, polynomials and the other functions that build on the basic ones."""

from funcarr.numpy.analysis import (
    convolution,
    differences,
    histograms,
    interpolation,
    mapping,
    nan_reductions,
    packing,
    polynomials,
    quantiles,
    searching,
    selection,
    sets,
    sorting,
    statistics,
    windows,
)
from funcarr.numpy.analysis.convolution import *
from funcarr.numpy.analysis.differences import *
from funcarr.numpy.analysis.histograms import *
from funcarr.numpy.analysis.interpolation import *
from funcarr.numpy.analysis.mapping import *
from funcarr.numpy.analysis.nan_reductions import *
from funcarr.numpy.analysis.packing import *
from funcarr.numpy.analysis.polynomials import *
from funcarr.numpy.analysis.quantiles import *
from funcarr.numpy.analysis.searching import *
from funcarr.numpy.analysis.selection import *
from funcarr.numpy.analysis.sets import *
from funcarr.numpy.analysis.sorting import *
from funcarr.numpy.analysis.statistics import *
from funcarr.numpy.analysis.windows import *

__all__: list[str] = []
__all__ += convolution.__all__
__all__ += differences.__all__
__all__ += histograms.__all__
__all__ += interpolation.__all__
__all__ += mapping.__all__
__all__ += nan_reductions.__all__
__all__ += packing.__all__
__all__ += polynomials.__all__
__all__ += quantiles.__all__
__all__ += searching.__all__
__all__ += selection.__all__
__all__ += sets.__all__
__all__ += sorting.__all__
__all__ += statistics.__all__
__all__ += windows.__all__
