"""What a Python function reads from around it, as that was at one moment."""

import contextlib
import inspect
from collections.abc import Iterable, Iterator
from types import CellType


class Bindings:
    """The values of the outer variables that some functions name, such as a loop's counter."""

    def __init__(self, functions: Iterable[object]) -> None:
        self._cells: list[tuple[CellType, object]] = []
        self._globals: list[tuple[dict[str, object], str, object]] = []
        for function in filter(inspect.isfunction, functions):
            for cell in function.__closure__ or ():
                with contextlib.suppress(ValueError):  # it is not filled yet
                    self._cells.append((cell, cell.cell_contents))
            scope = function.__globals__
            self._globals += [
                (scope, k, scope[k]) for k in function.__code__.co_names if k in scope
            ]

    @property
    def values(self) -> list[object]:
        return [binding[-1] for binding in (*self._cells, *self._globals)]

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        """Give the variables that have changed since their old values for a while."""
        with contextlib.ExitStack() as undo:
            for cell, value in self._cells:
                if (now := cell.cell_contents) is not value:
                    undo.callback(setattr, cell, "cell_contents", now)
                    cell.cell_contents = value
            for scope, name, value in self._globals:
                if (now := scope.get(name, value)) is not value:
                    undo.callback(scope.__setitem__, name, now)
                    scope[name] = value
            yield
