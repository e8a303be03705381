"""Caches that live as long as the function that they serve."""

import functools
from collections.abc import Callable, Hashable
from typing import Concatenate, ParamSpec, TypeVar

from funcarr.core.keys import BoundedCache

P = ParamSpec("P")
R = TypeVar("R")
Owner = TypeVar("Owner")

SIGNATURES_KEPT = 128


def remembered(method: Callable[Concatenate[Owner, P], R]) -> Callable[Concatenate[Owner, P], R]:
    """A method of hashable positional arguments, whose results the instance keeps."""

    @functools.wraps(method)
    def remembering(self: Owner, /, *args: P.args, **kwargs: P.kwargs) -> R:
        known: BoundedCache[Hashable, R] | None = vars(self).get("_remembered")
        if known is None:
            known = vars(self)["_remembered"] = BoundedCache(SIGNATURES_KEPT)
        found = known.get(key := (method, *args))
        return known.remember(key, method(self, *args, **kwargs)) if found is None else found

    return remembering
