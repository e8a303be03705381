"""Taking over JAX's dispatch.

JAX comes here only when its C++ dispatch has no executable. Giving it one that calls funcarr's code
keeps every later call as quick to start as XLA's own.
"""

import functools
import threading
import weakref
from collections.abc import Hashable
from typing import Any

import jax

from funcarr.jax import internals
from funcarr.jax.choices import Choice, Settled, is_asked_for
from funcarr.jax.rules.control import is_sharded

_lock = threading.RLock()


class _Dispatcher:
    """What stands in JAX's place. Unless it `takes_all`, it takes only `funcarr.jax.jit`."""

    def __init__(self) -> None:
        self.original = internals.dispatcher()
        functools.update_wrapper(self, self.original)
        self.takes_all = False
        self._choices: weakref.WeakKeyDictionary[object, dict[Hashable, Choice | None]]
        self._choices = weakref.WeakKeyDictionary()

    def __call__(self, *arguments: object, **params: Any) -> internals.Outcome:
        if choice := self._choice(params):
            uncompiled = choice.on_numpy()
            if uncompiled and (results := uncompiled.results(arguments)) is not None:
                return results, None, None, []
            params["jaxpr"] = choice.for_xla()
        return self.original(*arguments, **params)

    def _choice(self, params: dict[str, Any]) -> Choice | None:
        if isinstance(params["name"], Settled):
            return None
        key = self.takes_all, params["donated_invars"], is_sharded(params)
        with _lock:
            known = self._choices.setdefault(params["jaxpr"], {})
            if key not in known:
                known[key] = Choice(params) if self.takes_all or is_asked_for(params) else None
            return known[key]


def _in_place() -> _Dispatcher:
    with _lock:
        found = internals.dispatcher()
        if not isinstance(found, _Dispatcher):
            internals.set_dispatcher(found := _Dispatcher())
        return found


def install() -> None:
    if problem := internals.problem():
        raise RuntimeError(
            f"funcarr cannot take over the dispatch of JAX {jax.__version__}: {problem}. "
            "Use `funcarr.jax.jit`, or a release from 0.10 to 0.12."
        )
    dispatcher = _in_place()
    if not dispatcher.takes_all:
        dispatcher.takes_all = True
        jax.clear_caches()  # what has run before has XLA's executable in the C++ dispatch


def uninstall() -> None:
    with _lock:
        found = None if internals.problem() else internals.dispatcher()
        if not isinstance(found, _Dispatcher):
            return
        found.takes_all = False
        internals.set_dispatcher(found.original)
    jax.clear_caches()


def watch_for_marked() -> None:
    """So that what JAX makes of a `funcarr.jax.jit`, as under `jax.grad`, runs on funcarr too."""
    if not _has_problem():
        _in_place()


_has_problem = functools.cache(internals.problem)
