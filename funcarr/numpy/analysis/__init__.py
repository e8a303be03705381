"""Sorting, statistics, polynomials and the other functions that build on the basic ones."""

from funcarr.lax.exports import export_gathered as _export_gathered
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

_export_gathered(__name__)
