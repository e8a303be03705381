"""Flattening, optimisers, fixed points, and functions that are traced once."""

from funcarr.autograd.misc import fixed_points, optimizers
from funcarr.autograd.misc.flatten import flatten
from funcarr.autograd.misc.tracers import const_graph

__all__ = ["const_graph", "fixed_points", "flatten", "optimizers"]
