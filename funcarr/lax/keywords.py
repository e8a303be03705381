"""Letting a caller name arguments as JAX does, where NumPy or SciPy has other names or none."""

import functools
from collections.abc import Callable
from typing import TypeVar, cast

F = TypeVar("F", bound=Callable[..., object])


def by_keyword(*names: str) -> Callable[[F], F]:
    """Decorate a function so that its first arguments may also be passed under these names."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def wrapper(*args: object, **kwargs: object) -> object:
            while kwargs and len(args) < len(names) and names[len(args)] in kwargs:
                args = *args, kwargs.pop(names[len(args)])
            return function(*args, **kwargs)

        return cast("F", wrapper)

    return decorate
