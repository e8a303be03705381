"""`log_compiles` and `disable_jit`."""

import contextlib
import functools
import inspect
import logging
from collections.abc import Callable, Hashable, Iterator, Sequence

from funcarr import pytree
from funcarr.core.lines import user_line
from funcarr.core.modes import state, switched
from funcarr.lax.keywords import by_keyword
from funcarr.pytree.exact_keys import exact_key
from funcarr.transforms.record import positional_names
from funcarr.transforms.specialization import Signature

__all__ = ["disable_jit", "log_compiles"]


@contextlib.contextmanager
def disable_jit(disable: bool = True) -> Iterator[None]:
    """Run jitted functions, loops and branches as plain Python, so `print` and pdb see values.

    >>> import funcarr
    >>> with funcarr.disable_jit():
    ...     _ = funcarr.jit(lambda x: print(x + 1))(2.0)
    3.0
    """
    with switched("jit_disabled", bool(disable)):
        yield


@by_keyword("new_val")
@contextlib.contextmanager
def log_compiles(enable: bool = True) -> Iterator[list[str]]:
    """Say why `jit` traces a function, each time that it does in this thread.

    Messages are warnings of the logger `funcarr`, and are also added to the list that this gives.

    >>> import funcarr, funcarr.numpy as np
    >>> double = funcarr.jit(lambda x: 2 * x)
    >>> with funcarr.log_compiles() as messages:
    ...     _ = double(np.ones(3)), double(np.ones(3)), double(np.ones(4))
    >>> messages[1].splitlines()[:2]
    ['compiling `<lambda>` again:', '  x was float64[3], and is float64[4]']
    """
    messages: list[str] = []
    seen: set[Hashable] = set()

    def log(
        fun: Callable[..., object],
        new: Signature,
        cached: Sequence[Signature],
        is_kept: bool,
        is_deeper: bool,
    ) -> None:
        inner = inspect.unwrap(fun)
        while isinstance(inner, functools.partial):
            inner = inspect.unwrap(inner.func)
        name = getattr(inner, "__name__", type(inner).__name__)
        # `grad(f)` wraps `f`, and is not the same function.
        identity = name, getattr(inner, "__code__", None), getattr(fun, "__code__", None)
        reasons = _reasons(fun, identity in seen, new, cached, is_kept, is_deeper)
        seen.add(identity)
        heading = f"compiling `{name}` {'again:' if reasons else 'for the first time'}"
        messages.append("\n  ".join([heading, *reasons, f"at {user_line()}"]))
        logging.getLogger("funcarr").warning("%s", messages[-1])

    with switched("on_compile", log if enable else None):
        yield messages


def _reasons(
    fun: Callable[..., object],
    was_seen: bool,
    new: Signature,
    cached: Sequence[Signature],
    is_kept: bool,
    is_deeper: bool,
) -> list[str]:
    if is_deeper:
        return ["a higher derivative is being taken, which needs more of its custom rules"]
    if not is_kept and (cached or was_seen):
        return ["it closes over a traced value, so it is never kept; pass that as an argument"]
    if not cached:
        advice = "`jit` was applied to it anew, and each result has its own cache; apply it once"
        return [advice] if was_seen else []
    nearest = min((_differences(fun, old, new) for old in reversed(cached)), key=len)
    return nearest or [
        f"`debug_nans` is {'on' if state.watcher else 'off'} now, or an option has changed"
    ]


def _differences(fun: Callable[..., object], old: Signature, new: Signature) -> list[str]:
    before, after, found = _described(fun, old), _described(fun, new), []
    for path in before | after:
        was, old_key = before.get(path, ("not passed", None))
        now, new_key = after.get(path, ("not passed", None))
        if old_key != new_key:
            remark = ", which is not equal" if was == now else ""
            found.append(f"{path} was {was}, and is {now}{remark}")
    if found or old.structure_key == new.structure_key:
        return found
    if str(old.structure) == str(new.structure):
        return ["the structure differs in the order of a dict's keys, or in a node's static data"]
    return [f"the structure of (args, kwargs) was {old.structure}, and is {new.structure}"]


def _described(fun: Callable[..., object], call: Signature) -> dict[str, tuple[str, Hashable]]:
    """For each leaf and static argument by name, its description and its key."""
    texts = (
        f"a Python {type(t.dtype.type(0).item()).__name__}" if weak else str(t)
        for t, weak in zip(call.types, call.weak)
    )
    names, found = dict(enumerate(positional_names(fun))), dict[str, tuple[str, Hashable]]()
    for group in call.structure.children():
        for key, argument in zip(group.entries(), group.children()):
            name = key if isinstance(key, str) else names.get(key, f"args[{key}]")
            if key in call.static:
                found[name] = f"the static {call.static[key]!r}", (exact_key(call.static[key]),)
            found |= {path: (t, t) for path, t in zip(pytree.leaf_paths(argument, name), texts)}
    return found
