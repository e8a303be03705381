"""How dependence passes through each kind of primitive. A rule may only overestimate it."""

from collections.abc import Callable, Sequence

import numpy as np

from funcarr import primitives as p
from funcarr.core.program import Equation
from funcarr.core.types import NDArray, Shape
from funcarr.primitives import kinds
from funcarr.primitives.products import as_matrices
from funcarr.sparse.constants import Constants
from funcarr.sparse.dependence import Columns, Rows, numbered

__all__ = ["RULES", "Step", "everything"]


class Step:
    """An equation, with the rows of its operands. Those without a tangent have None."""

    def __init__(
        self, equation: Equation, rows: Sequence[Rows], columns: Columns, constants: Constants
    ) -> None:
        self.primitive, self.inputs = equation.primitive, equation.inputs
        self.params = dict(equation.params)
        self.rows, self.columns, self.constants = rows, columns, constants
        self.types = constants.program.types_of(equation.inputs)
        self.results = constants.program.types_of(equation.outputs)
        self.shape, self.size = self.results[0].shape, self.results[0].size
        self.active = [k for k, found in enumerate(rows) if found is not None]

    def filled(self, k: int) -> Rows:
        """An operand's rows, which are empty if it has no tangent."""
        return self.columns.empty(self.types[k].size) if self.rows[k] is None else self.rows[k]

    def values(self, start: int, stop: int | None = None) -> list[NDArray] | None:
        """These operands, if they are all constant."""
        wanted = self.inputs[start:stop]
        is_known = self.constants.known.issuperset(wanted)
        return list(map(self.constants.value, wanted)) if is_known else None

    def along(self, k: int, kept: Sequence[int], places: Sequence[int]) -> Rows:
        """An operand mixed along all but its `kept` axes, which go to `places` in the result."""
        return self.columns.pooled(
            self.rows[k], _groups(self.types[k].shape, kept), _groups(self.shape, places)
        )


def _groups(shape: Shape, axes: Sequence[int]) -> NDArray:
    """Numbers for the elements that are equal where their positions along these axes are."""
    numbers = numbered(tuple(shape[axis] for axis in axes)).transpose(np.argsort(axes).tolist())
    return np.broadcast_to(np.expand_dims(numbers, p.other_axes(len(shape), axes)), shape)


def everything(step: Step, batch: int = 0) -> list[Rows]:
    """Each result depends on all operands, at its own position along the first `batch` axes."""
    groups = [_groups(step.types[k].shape, range(batch)).ravel() for k in step.active]
    rows = step.columns.stacked([step.rows[k] for k in step.active])
    return [
        step.columns.pooled(rows, np.concatenate(groups), _groups(t.shape, range(batch)))
        for t in step.results
    ]


def _where_it_counts(step: Step, k: int) -> NDArray | None:
    if step.primitive is p.multiply or step.primitive is p.gate:
        return step.constants.support(step.inputs[1 - k])
    if step.primitive is p.select and (condition := step.values(0, 1)):
        return condition[0] if k == 1 else ~condition[0]
    return None


def _elementwise(step: Step) -> Rows:
    def part(k: int) -> Rows:
        counts, shape = _where_it_counts(step, k), step.types[k].shape
        if counts is None and shape == step.shape:
            return step.rows[k]
        targets = np.flatnonzero(np.broadcast_to(True if counts is None else counts, step.shape))
        return step.columns.linked(targets, targets if shape else 0, step.size, step.rows[k])

    return step.columns.union(map(part, step.active))


def _view(step: Step) -> Rows:
    if step.primitive is p.reshape:
        return step.rows[0]
    sources = step.primitive.evaluate(numbered(step.types[0].shape), **step.params)
    return step.rows[0][np.ravel(sources)]


def _assemble(step: Step) -> Rows:
    places, windows = numbered(step.shape), step.params["windows"]
    parts = [p.take_window.evaluate(places, windows[k]) for k in step.active]
    targets = np.concatenate(parts, axis=None)
    rows = step.columns.stacked([step.rows[k] for k in step.active])
    return step.columns.linked(targets, np.arange(len(targets)), step.size, rows)


def _reduce(step: Step) -> Rows:
    kept = p.other_axes(step.types[0].ndim, step.params["axes"])
    return step.along(0, kept, range(len(kept)))


def _cumulative(step: Step) -> Rows:
    """By doubling, as in a parallel prefix scan: long rows become hubs, so it stays small."""
    rows, places = step.columns.union(step.rows[k] for k in step.active), numbered(step.shape)
    line = np.moveaxis(places, step.params["axis"], 0)[:: -1 if step.params["reverse"] else 1]
    for power in range(max(len(line) - 1, 0).bit_length()):
        earlier = step.columns.linked(line[1 << power :], line[: -(1 << power)], step.size, rows)
        rows = step.columns.union([rows, earlier])
    return rows


def _batch_and_window(shape: Shape, batch: int, window: int) -> list[int]:
    return [*range(batch), *range(len(shape) - window, len(shape))]


def _by_any_index(step: Step, k: int, indices: int) -> Rows:
    batch = step.params["batch"]
    window = step.types[0].ndim - batch - indices
    axes = (_batch_and_window(shape, batch, window) for shape in (step.types[k].shape, step.shape))
    return step.along(k, *axes)


def _gather(step: Step) -> Rows:
    if (indices := step.values(1)) is None or not step.types[0].size:
        return _by_any_index(step, 0, len(step.inputs) - 1)
    sources = p.gather.evaluate(numbered(step.types[0].shape), *indices, **step.params)
    return step.rows[0][np.ravel(sources)]


def _scatter(step: Step) -> Rows:
    indices, places = step.values(2), numbered(step.shape)
    if indices is not None and step.primitive is p.scatter_set:
        updates = numbered(step.types[1].shape, step.size)
        sources = p.scatter_set.evaluate(places, updates, *indices, **step.params)
        return step.columns.stacked([step.filled(0), step.filled(1)])[np.ravel(sources)]
    if step.rows[1] is None or not step.size:
        return step.filled(0)
    if indices is None:
        written = _by_any_index(step, 1, len(step.inputs) - 2)
    else:
        targets = p.gather.evaluate(places, *indices, **step.params)
        written = step.columns.linked(targets, numbered(targets.shape), step.size, step.rows[1])
    return step.columns.union([step.filled(0), written])


def _contract(step: Step) -> Rows:
    def part(k: int) -> Rows:
        labels, shapes = (step.params["left"], step.params["right"]), [t.shape for t in step.types]
        if (nonzero := step.constants.support(step.inputs[1 - k])) is None:
            kept = [axis for axis, label in enumerate(labels[k]) if label >= 0]
            return step.along(k, kept, [labels[k][axis] for axis in kept])
        # As matrices, with the active operand on the right.
        a_axes, a_shape, b_axes, b_shape, shape, axes = as_matrices(
            shapes[1 - k], shapes[k], labels[1 - k], labels[k]
        )
        *batch, row, inner = np.nonzero(nonzero.transpose(a_axes).reshape(a_shape))
        sources = numbered(shapes[k]).transpose(b_axes).reshape(b_shape)[*batch, inner]
        places = numbered(step.shape).transpose(np.argsort(axes).tolist()).reshape(shape)
        targets = places.reshape(*a_shape[:-1], b_shape[-1])[*batch, row]
        return step.columns.linked(targets, sources, step.size, step.rows[k])

    return step.columns.union(map(part, step.active))


def _library(step: Step) -> Rows:
    is_solve = step.primitive is p.solve or step.primitive is p.triangular_solve
    results = everything(step, len(step.shape) - 2 if is_solve else 0)
    return results if step.primitive.multiple_results else results[0]


RULES: dict[type, Callable[[Step], Rows]] = {
    kinds.Elementwise: _elementwise,
    kinds.View: _view,
    kinds.Assemble: _assemble,
    kinds.Reduce: _reduce,
    kinds.Cumulative: _cumulative,
    kinds.Gather: _gather,
    kinds.Scatter: _scatter,
    kinds.Contract: _contract,
    kinds.Check: lambda step: step.filled(0),
    kinds.Library: _library,
    kinds.Fourier: _library,
}
