"""Importing in place from a checkout that has no symbolic links, Git's default on Windows.

`primitives/` and `transforms/` lie beside this package, which holds a link to each. Where Git has
written text files for the links, the two packages are loaded here, before anything asks for them.
"""

import importlib.util
import os
import sys

_PACKAGE = os.path.dirname(__file__)


def _load_from_beside(name: str) -> None:
    source = os.path.join(os.path.dirname(_PACKAGE), name, "__init__.py")
    spec = importlib.util.spec_from_file_location(f"funcarr.{name}", source)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    setattr(sys.modules["funcarr"], name, module)
    spec.loader.exec_module(module)


for _name in ("primitives", "transforms"):
    if os.path.isfile(os.path.join(_PACKAGE, _name)):
        _load_from_beside(_name)
