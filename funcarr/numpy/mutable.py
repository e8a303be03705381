"""Tracers that NumPy's own functions made, which NumPy code may update in place.

`forces = numpy.zeros_like(x)` is an ordinary array when nothing is traced, so a helper's
`forces += g` must reach its caller. Where funcarr cannot follow NumPy, the names that would have
changed raise when they are next used. That is so for views other than plain indexing, and for a
tracer that may be meant as an immutable array, such as the result of `ndarray @ x`.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import TracerValueError, error
from funcarr.core.modes import state
from funcarr.core.origins import Origins
from funcarr.core.tracer import Tracer
from funcarr.core.tracing import Mode, Trace
from funcarr.core.types import ArrayType
from funcarr.numpy.conversion import asarray
from funcarr.numpy.shapes import broadcast_to
from funcarr.numpy.subscripts import Index

_VIEWS = frozenset(
    "T array_split atleast_1d atleast_2d atleast_3d broadcast_arrays broadcast_to "  # noqa: SIM905
    "diagonal dsplit expand_dims flip fliplr flipud hsplit imag mT matrix_transpose moveaxis "
    "permute_dims ravel real reshape rollaxis rot90 split squeeze swapaxes transpose trim_zeros "
    "unstack view vsplit conj conjugate".split()
)
"""The functions and methods whose results may share their argument's memory in NumPy."""


def may_be_view(name: str, args: Sequence[object], kwargs: dict[str, object]) -> bool:
    """Whether NumPy's function or method of this name may share memory with these arguments."""
    arrays = [x for x in (*args, *kwargs.values()) if isinstance(x, Array)]
    if name == "diff":
        return kwargs.get("n", args[1] if args[1:] else 1) == 0
    if name in ("diag", "einsum"):
        return len(arrays) == 1 and arrays[0].ndim > (name == "diag")
    return name in _VIEWS or kwargs.get("copy") is False


_NO_INDEX = object()


class _Superseded(Origins):
    def leaked(self, var: int, type: ArrayType, transform: str) -> Exception:
        return error(
            TracerValueError,
            f"this {type} was updated through another name or a view, as in `a += b`, which "
            "funcarr cannot follow. Write `a = a + b`, and return `a` from any helper.",
        )


# The recorder of a tracer that may or may not have been updated, and so can no longer be read.
SUPERSEDED = Trace("an update in place", Mode.CLOSED)
SUPERSEDED.origins = _Superseded()


class MutableTracer(Tracer):
    """A tracer whose `variable` changes when it is updated.

    Attributes:
        is_certain: Whether it is surely a NumPy array when nothing is traced.
        base: What it is a view of, if anything.
        was_overwritten: Whether it has changed because something else was assigned to.
        index: The index that gives it from `base`, if that is how it was made.
    """

    __slots__ = ("base", "index", "is_certain", "views", "was_overwritten")

    def __init__(
        self, x: Array, is_certain: bool, base: Tracer | None = None, index: Any = _NO_INDEX
    ) -> None:
        trace = x.recorder or state.trace
        assert trace is not None
        super().__init__(trace, trace.lift(x), x.type)
        self.is_certain, self.base, self.index = is_certain, base, index
        self.was_overwritten = False
        self.views: list[weakref.ref[MutableTracer]] = []
        if isinstance(base, MutableTracer):
            base.views.append(weakref.ref(self))

    def snapshot(self) -> Tracer:
        if self.recorder is SUPERSEDED:
            raise self.leaked()
        return Tracer(self.recorder, self.var_id, self.type)

    def __copy__(self) -> Array:
        return MutableTracer(self.snapshot(), self.is_certain)

    def __getitem__(self, index: Index) -> Array:
        index = snapshots(index)
        result = self.snapshot()[index]
        entries = index if type(index) is tuple else (index,)
        is_view = all(map(_keeps_a_view, entries))
        if is_view and (result.shape or any(entry is ... for entry in entries)):
            return MutableTracer(result, self.is_certain, self, index)
        return made_by_numpy(result, self.is_certain)  # type: ignore[no-any-return]

    def __setitem__(self, index: Index, value: ArrayLike) -> None:
        if isinstance(value, MutableTracer) and value.was_overwritten and value.base is self:
            raise error(TypeError, "this row has been overwritten, as in a swap; copy it first")
        self.write(self.snapshot().at[snapshots(index)].set(snapshots(value)))

    def fill(self, value: ArrayLike) -> None:
        self[...] = value

    def sort(self, *args: Any, **kwargs: Any) -> Array:
        """In place, as NumPy's is."""
        return self.updated(self.snapshot().sort(*args, **kwargs))

    def updated(self, value: Array) -> MutableTracer:
        """What `self += ...` gives, from the new value."""
        if self.is_certain and state.trace is self.recorder:
            self.write(value)
            return self
        _supersede(self._root())
        return MutableTracer(value, self.is_certain)

    def write(self, value: Array) -> None:
        """Give it a new value, which its base and its views then show."""
        if state.trace is not self.recorder:
            message = f"this {self.type} comes from outside a loop, branch or transform"
            raise error(TypeError, f"{message}, so it cannot be assigned to in there")
        if not np.can_cast(value.dtype, self.dtype, "same_kind"):
            raise error(TypeError, f"a {value.type} cannot update a {self.type} in place")
        value = asarray(broadcast_to(value, self.shape), self.dtype)
        if isinstance(self.base, MutableTracer) and self.index is not _NO_INDEX:
            self.base[self.index] = value
            self.was_overwritten = False
            return
        if self.base is not None:  # a view whose place in its base is not known
            root, self.base = self._root(), None
            _supersede(root)
        self._show(value)

    def _show(self, value: Array) -> None:
        self.var_id = self.recorder.lift(value)
        for view in list(self._live_views()):
            if view.index is _NO_INDEX:
                _supersede(view)
            else:
                view._show(value[view.index])
                view.was_overwritten = True

    def _root(self) -> Tracer:
        root: Tracer = self
        while isinstance(root, MutableTracer) and root.base is not None:
            root = root.base
        return root

    def _live_views(self) -> Iterator[MutableTracer]:
        views = [view for ref in self.views if (view := ref()) is not None and view.base is self]
        self.views = list(map(weakref.ref, views))
        return iter(views)


def _keeps_a_view(entry: object) -> bool:
    if isinstance(entry, Array):
        return not entry.shape and entry.dtype != bool  # it stands for an integer
    return (
        type(entry) in (slice, int)
        or isinstance(entry, np.integer)
        or entry is None
        or entry is ...
    )


def _supersede(x: Tracer) -> None:
    x.recorder = SUPERSEDED
    if isinstance(x, MutableTracer):
        for view in x._live_views():
            _supersede(view)


def snapshots(x: Any) -> Any:
    """Arguments as funcarr's functions may keep them."""
    if type(x) in (list, tuple):
        return type(x)(map(snapshots, x))
    return x.snapshot() if isinstance(x, Array) else x


def made_by_numpy(result: Any, is_certain: bool, base: Tracer | None = None) -> Any:
    """A result with its arrays mutable. NumPy's scalars are not."""
    if isinstance(result, list | tuple):
        parts = [made_by_numpy(x, is_certain, base) for x in result]
        return result._make(parts) if hasattr(result, "_make") else type(result)(parts)
    if not isinstance(result, Array) or not result.shape:
        return result
    return MutableTracer(result.snapshot(), is_certain, base)


def _copied(x: Tracer, order: str | None = None) -> Array:
    """`x.copy()`. NumPy code copies an array in order to change it in place."""
    return MutableTracer(x.snapshot(), isinstance(x, MutableTracer) and x.is_certain)


def _operator(name: str) -> Callable[..., object]:
    def method(self: MutableTracer, *other: object) -> object:
        result = getattr(self.snapshot(), name)(*snapshots(other))
        arrays = [x for x in (self, *other) if isinstance(x, Array) and not x.weak]
        return made_by_numpy(
            result, all(isinstance(x, MutableTracer) and x.is_certain for x in arrays)
        )

    return method


def _in_place(name: str) -> Callable[..., object]:
    return lambda self, other: self.updated(getattr(self.snapshot(), name)(snapshots(other)))


def _method(name: str) -> Callable[..., object]:
    def method(self: MutableTracer, *args: object, **kwargs: object) -> object:
        found = getattr(self.snapshot(), name)
        if not isinstance(found, Array):
            found = found(*snapshots(args), **{key: snapshots(x) for key, x in kwargs.items()})
        return made_by_numpy(
            found, self.is_certain, self if may_be_view(name, (self, *args), kwargs) else None
        )

    return method


def install(operators: Iterable[str]) -> None:
    """Wrap the operators and methods that `Array` has by now."""
    Tracer.copy = _copied  # type: ignore[assignment]
    for name in operators:
        setattr(MutableTracer, name, _operator(name))
    for name in "add sub mul truediv floordiv mod pow lshift rshift and or xor matmul".split():  # noqa: SIM905
        setattr(MutableTracer, f"__i{name}__", _in_place(f"__{name}__"))
    for name, member in vars(Array).items():
        is_numpys = hasattr(np.ndarray, name) and not name.startswith("_")
        if name in ("T", "mT", "real", "imag"):
            setattr(MutableTracer, name, property(_method(name)))
        elif is_numpys and callable(member) and name not in ("copy", "sort"):
            setattr(MutableTracer, name, _method(name))
