"""The interface of a back end, and finding one by name."""

import importlib
from collections.abc import Sequence
from typing import Protocol, cast

from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.program import Program

_MODULES = {"numpy": "funcarr.backends.numpy", "cpu": "funcarr.backends.cpu"}


class Executable(Protocol):
    """A program that is ready to run."""

    def __call__(self, arguments: Sequence[Array], /) -> list[Array]:
        """The outputs, for arguments of exactly the program's input types."""


class Backend(Protocol):
    """A module that turns programs into executables."""

    def compile(self, program: Program, /) -> Executable: ...


def check_backend_name(name: str) -> None:
    if name not in _MODULES:
        raise error(ValueError, f"there is no back end {name!r}; choose from {list(_MODULES)}")


def find_backend(name: str) -> Backend:
    """The back end of this name, imported on first use."""
    return cast("Backend", importlib.import_module(_MODULES[name]))
