"""The public names of a package that gathers them from its modules."""

import sys
from collections.abc import Iterable
from types import ModuleType

from funcarr.eager.precision import follow_precision


def export_gathered(package: str, *subpackages: str, leaving: Iterable[str] = ()) -> None:
    """Set `__all__` to what the star imports brought in, as type checkers assume without one."""
    names = vars(sys.modules[package])
    found = [k for k, x in names.items() if k[0] != "_" and not isinstance(x, ModuleType)]
    names["__all__"] = [*subpackages, *found]
    follow_precision(package, leaving)
