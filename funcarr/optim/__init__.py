"""Optimisers, schedules and losses, with the names and results of optax."""

import typing as _typing

from funcarr.optim import base, losses, optimizers, scaling, schedules
from funcarr.optim.base import *
from funcarr.optim.losses import *
from funcarr.optim.optimizers import *
from funcarr.optim.scaling import *
from funcarr.optim.schedules import *

if not _typing.TYPE_CHECKING:  # type checkers follow the star imports, but not this
    __all__ = [x for part in (base, losses, optimizers, scaling, schedules) for x in part.__all__]
