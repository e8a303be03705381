"""Run a script with JAX's programs on funcarr: python -m funcarr.jax script.py [ARG ...]"""

import argparse
import importlib.util
import runpy
import sys
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from funcarr.jax import install


class _InstallAfterImport(MetaPathFinder):
    """Waits for the script to import JAX, which reads variables that the script may set first."""

    def __init__(self, spec: ModuleSpec) -> None:
        assert spec.loader
        self._spec, self._execute = spec, spec.loader.exec_module
        spec.loader.exec_module = self._execute_and_install  # type: ignore[method-assign]

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return self._spec if name == "jax" else None

    def _execute_and_install(self, module: ModuleType) -> None:
        self._execute(module)
        install()


def main() -> None:
    parser = argparse.ArgumentParser("python -m funcarr.jax", description=__doc__)
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs="*", default=(), help="passed on as they are")
    place = 2 if sys.argv[1:2] == ["--"] else 1
    script = parser.parse_args(sys.argv[1 : place + 1]).script
    if not script.exists():
        parser.error(f"there is no file {script}")
    spec = None if "jax" in sys.modules else importlib.util.find_spec("jax")
    if spec:
        sys.meta_path.insert(0, _InstallAfterImport(spec))
    else:
        install()
    sys.argv = sys.argv[place:]
    if not sys.flags.safe_path:  # as Python does, and in place of the working directory
        sys.path[0] = str(script.resolve().parent)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
