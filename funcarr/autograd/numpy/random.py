"""`numpy.random` itself. To differentiate a draw, shift and scale a standard one."""

from numpy.random import *  # noqa: F403
from numpy.random import __all__ as __all__
