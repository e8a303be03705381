"""Functions for neural networks."""

from funcarr.nn import activations, attention, encoding, initializers, normalization
from funcarr.nn.activations import *
from funcarr.nn.attention import *
from funcarr.nn.encoding import *
from funcarr.nn.normalization import *

__all__ = ["initializers"]
__all__ += activations.__all__
__all__ += attention.__all__
__all__ += encoding.__all__
__all__ += normalization.__all__
