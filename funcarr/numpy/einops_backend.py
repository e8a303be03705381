"""Lets `einops.rearrange` and its kin take funcarr's arrays."""

from types import ModuleType

from funcarr.core.array import Array

_kept: list[type] = []  # einops finds back ends as subclasses, which Python holds only weakly


def introduce(namespace: ModuleType) -> None:
    """Give einops, if it is installed, a back end that calls the functions in `namespace`."""
    try:
        from einops._backends import NumpyBackend
    except ImportError:
        return
    members = {
        "framework_name": "funcarr",
        "np": namespace,
        "__init__": lambda self: None,
        "is_appropriate_type": lambda self, x: isinstance(x, Array),
    }
    _kept.append(type("FuncarrBackend", (NumpyBackend,), members))
