"""The public names of a package that gathers them from its modules."""

import sys
from types import ModuleType


def export_gathered(package: str, *subpackages: str) -> None:
    """Set `__all__` to what the star imports brought in, as type checkers assume without one."""
    names = vars(sys.modules[package])
    found = [k for k, x in names.items() if k[0] != "_" and not isinstance(x, ModuleType)]
    names["__all__"] = [*subpackages, *found]
