"""Transformed functions that pickle, as the call that made them."""

import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

from funcarr.transforms.record import named_after

__all__ = ["made_by", "reduced"]

Function = Callable[..., Any]


class Transformed(functools.partial[Any]):
    """A closure, which `pickle` refuses, behind an object whose call runs no Python code."""

    recipe: tuple[Function, tuple[Any, ...]]

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"{self.transform}({self.__wrapped__!r})"  # type: ignore[attr-defined]

    def __reduce__(self) -> Any:
        return reduced(self, *self.recipe)


def made_by(
    name: str, fun: Function, maker: Function, *args: Any
) -> Callable[[Function], Function]:
    """Like `named_after`, for the function that `maker(*args)` returns."""
    named: Callable[[Function], Function] = named_after(fun, name)

    def decorate(closure: Function) -> Function:
        transformed = Transformed(closure)
        vars(transformed).update(transform=name, recipe=(maker, args))
        return named(transformed)

    return decorate


def reduced(wrapper: Any, maker: Function, args: tuple[Any, ...]) -> str | tuple[Any, ...]:
    """What `__reduce__` gives for a wrapper that `maker(*args)` would make again."""
    module, name = wrapper.__module__, getattr(wrapper, "__qualname__", "")
    if getattr(sys.modules.get(module), name, None) is not wrapper:
        return maker, args
    # A decorator has taken the function's name. joblib's workers cannot import `__main__`, so
    # the function goes along, under a name by which the standard `pickle` still finds it.
    original: Any = wrapper
    path = name
    while hasattr(original, "__wrapped__"):
        original, path = original.__wrapped__, f"{path}.__wrapped__"
    if module != "__main__" or not inspect.isfunction(original):
        return name
    original.__qualname__ = path
    return _in_main, (name, original, maker, args)


def _in_main(name: str, original: Function, maker: Function, args: tuple[Any, ...]) -> Any:
    """The script's own wrapper, with what it has compiled, if this process has the script."""
    found: Any = getattr(sys.modules["__main__"], name, None)
    return found if inspect.unwrap(found) is original else maker(*args)
