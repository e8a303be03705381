"""Functions for neural networks."""

from funcarr.lax.exports import export_gathered as _export_gathered
from funcarr.nn import initializers as initializers
from funcarr.nn.activations import *
from funcarr.nn.attention import *
from funcarr.nn.encoding import *
from funcarr.nn.normalization import *

_export_gathered(__name__, "initializers")
