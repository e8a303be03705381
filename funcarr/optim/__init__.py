"""Optimisers, schedules and losses, with the names and results of optax."""

from funcarr.lax.exports import export_gathered as _export_gathered
from funcarr.optim import tree as tree
from funcarr.optim import tree_utils as tree_utils
from funcarr.optim.base import *
from funcarr.optim.linesearch import *
from funcarr.optim.losses import *
from funcarr.optim.optimizers import *
from funcarr.optim.quasi_newton import *
from funcarr.optim.scaling import *
from funcarr.optim.schedules import *
from funcarr.optim.wrappers import *

_export_gathered(__name__, "tree", "tree_utils")
