"""Transformed functions that pickle, as the call that made them."""

import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeAlias, overload

from funcarr.pytree import PyTree
from funcarr.transforms.record import P, R, named_after

Function: TypeAlias = Callable[..., object]


class BindsAsMethod:
    """A callable object that takes the instance first if it is in a class, as a function does."""

    if TYPE_CHECKING:

        def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., PyTree]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., object]:
        return self if instance is None else types.MethodType(self, instance)


class Transformed(BindsAsMethod, functools.partial[R]):
    """A closure, which `pickle` refuses, behind an object whose call runs no Python code."""

    recipe: tuple[Function, tuple[object, ...]]
    transform: str
    __wrapped__: Function

    def __repr__(self) -> str:
        return f"{self.transform}({self.__wrapped__!r})"

    def __reduce__(self) -> str | tuple[object, ...]:
        return reduced(self, *self.recipe)


def made_by(
    name: str, fun: Function, maker: Function, *args: object
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Like `named_after`, for the function that `maker(*args)` returns."""
    named: Callable[[Callable[P, R]], Callable[P, R]] = named_after(fun, name)

    def decorate(closure: Callable[P, R]) -> Callable[P, R]:
        transformed = Transformed(closure)
        transformed.transform, transformed.recipe = name, (maker, args)
        return named(transformed)

    return decorate


def reduced(
    wrapper: Function, maker: Function, args: tuple[object, ...]
) -> str | tuple[object, ...]:
    """What `__reduce__` gives for a wrapper that `maker(*args)` would make again."""
    module, name = wrapper.__module__, getattr(wrapper, "__qualname__", "")
    if getattr(sys.modules.get(module), name, None) is not wrapper:
        return maker, args
    # A decorator has taken the function's name. joblib's workers cannot import `__main__`, so
    # the function goes along, under a name by which the standard `pickle` still finds it.
    original, path = wrapper, name
    while hasattr(original, "__wrapped__"):
        original, path = original.__wrapped__, f"{path}.__wrapped__"
    if module != "__main__" or not inspect.isfunction(original):
        return name
    original.__qualname__ = path
    return _in_main, (name, original, maker, args)


def _in_main(name: str, original: Function, maker: Function, args: tuple[object, ...]) -> object:
    """The script's own wrapper, with what it has compiled, if this process has the script."""
    found: Any = getattr(sys.modules["__main__"], name, None)
    return found if inspect.unwrap(found) is original else maker(*args)
