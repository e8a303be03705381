"""Functions for neural networks."""

from funcarr.nn import activations, normalization
from funcarr.nn.activations import *
from funcarr.nn.normalization import *

__all__ = []
__all__ += activations.__all__
__all__ += normalization.__all__
