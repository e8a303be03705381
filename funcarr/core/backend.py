"""The interface of a back end, and finding one by name."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, cast

from funcarr.core.array import Array
from funcarr.core.devices import Device
from funcarr.core.errors import NoNativeCodeError, error
from funcarr.core.program import Program
from funcarr.core.types import ArrayType

_MODULES = {"numpy": "numpy", "cpu": "cpu", "gpu": "cuda"}


@dataclass(frozen=True)
class Slot:
    """In the pattern of a call, one of a program's inputs or outputs."""

    number: int
    type: ArrayType
    weak: bool = False


@dataclass(frozen=True)
class Static:
    """In the pattern of a call, an argument that must be this very object."""

    value: object


Shortcut: TypeAlias = Callable[[Any, Any], Any]
"""From `(args, kwargs)` to a call's result, or to `NotImplemented` if they do not fit."""


class Executable(Protocol):
    """A program that is ready to run."""

    def __call__(self, arguments: Sequence[Array], /) -> list[Array]:
        """The outputs, for arguments of exactly the program's input types."""

    def overwritable(self, x: Array, is_alone: bool) -> Array:
        """A donated argument, or a copy if it is passed twice or anything else can see it."""

    def resident(self, constants: Sequence[Array], /) -> list[Array]:
        """Arguments that every call will get, in the form that is quickest to pass."""

    def shortcut(
        self, args: object, kwargs: object, constants: Sequence[Array], result: object
    ) -> Shortcut | None:
        """A quicker way to make calls that have these pytrees of slots, if there is one.

        `constants` are the program's last inputs.
        """


class Backend(Protocol):
    """A module that turns programs into executables."""

    def compile(self, program: Program, device: Device, /) -> Executable: ...


def check_backend_name(name: str | None) -> None:
    if name is not None and name not in _MODULES:
        raise error(ValueError, f"there is no back end {name!r}; choose from {list(_MODULES)}")


def find_backend(name: str) -> Backend:
    """The back end of this name, imported on first use."""
    try:
        return cast("Backend", importlib.import_module(f"funcarr.backends.{_MODULES[name]}"))
    except (ImportError, OSError) as failure:
        if name != "cpu":
            raise
        raise NoNativeCodeError(f"LLVM did not load ({failure})") from failure
