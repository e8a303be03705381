"""Run a script with JAX's programs on funcarr: python -m funcarr.jax script.py [ARG ...]"""

import argparse
import runpy
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from funcarr.jax import install


class _InstallAfterImport(MetaPathFinder):
    """Waits for the script to import JAX, which reads variables that the script may set first."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "jax" else None
        if spec and isinstance(loader := spec.loader, Loader):
            execute = loader.exec_module

            def execute_and_install(module: ModuleType) -> None:
                sys.meta_path.remove(self)
                execute(module)
                install()

            loader.exec_module = execute_and_install  # type: ignore[method-assign]
        return spec


def main() -> None:
    parser = argparse.ArgumentParser("python -m funcarr.jax", description=__doc__)
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    script = parser.parse_args(sys.argv[1:2]).script
    if not script.exists():
        parser.error(f"there is no file {script}")
    sys.argv, sys.path[0] = sys.argv[1:], str(script.resolve().parent)
    if "jax" in sys.modules or not PathFinder.find_spec("jax"):
        install()
    else:
        sys.meta_path.insert(0, _InstallAfterImport())
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
