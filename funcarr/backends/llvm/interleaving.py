"""Strided accesses that between them cover a run of memory, such as the parts of complex numbers.

They share whole vectors, which shuffles take apart or put together.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Sequence

from funcarr.backends.llvm import vectors
from funcarr.backends.llvm.builder import Function, Value
from funcarr.backends.llvm.expressions import shuffle, splat
from funcarr.backends.llvm.vectors import Place
from funcarr.compiler.ir.buffers import Access, Buffer
from funcarr.compiler.ir.loops import Nest
from funcarr.scalar.affine import Affine, combine

_MOST_INTERLEAVED = 12


def may_interleave(place: Place) -> bool:
    stride = place.stride if place.mask else abs(place.stride)
    return place.lanes > 2 and not place.offsets and 2 <= stride <= _MOST_INTERLEAVED


def _upwards(f: Function, place: Place) -> tuple[Place, range]:
    """The same elements from the lowest address up, and the lane that each has there."""
    if place.stride > 0:
        return place, range(place.lanes)
    lowest = f.offset(place.pointer, (place.lanes - 1) * place.stride, place.element)
    return place._replace(pointer=lowest, stride=-place.stride), range(place.lanes)[::-1]


def _track(access: Access) -> tuple[Hashable, int]:
    """What accesses that move together have in common, and where among them this one is."""
    flat = combine(access.index, access.buffer.strides)
    return flat + -flat.offset, flat.offset


def _place_in_run(offsets: Container[int], offset: int, stride: int) -> int | None:
    """Which of `stride` consecutive offsets this is, if there are so many."""
    first = offset
    while first - 1 in offsets:
        first -= 1
    own = (offset - first) % stride
    return own if all(offset - own + k in offsets for k in range(stride)) else None


def is_interleaved(flat: Affine, others: Sequence[Affine], stride: int) -> bool:
    """Whether one of these positions in memory belongs to a run of them."""
    if not 2 <= (stride := abs(stride)) <= min(_MOST_INTERLEAVED, len(others)):
        return False
    offsets = {other.offset for other in others if other.terms == flat.terms}
    return _place_in_run(offsets, flat.offset, stride) is not None


def _picked(f: Function, sources: Sequence[Value], picks: Sequence[int]) -> Value:
    """Lanes picked from the sources laid end to end."""
    lanes = sources[0].lanes
    first, *others = sorted({pick // lanes for pick in picks})
    result, where = sources[first], [pick % lanes for pick in picks]
    for k in others:
        own = [lanes + i % lanes if i // lanes == k else j for i, j in zip(picks, where)]
        result, where = shuffle(f, result, sources[k], own), list(range(lanes))
    return result if others else shuffle(f, result, None, where)


def _whole_vectors(f: Function, place: Place, own: int) -> list[Place]:
    """The memory of a run, of which `place` is member `own`, as far as any lane is active."""
    lanes, stride, found = place.lanes, place.stride, []
    for start in range(0, lanes * stride, lanes):
        owners = [(start + k) // stride for k in range(lanes)]
        mask = place.mask and vectors.mask_of_lanes(f, place.mask, owners)
        if mask and vectors.known_bits(mask) == [0] * lanes:
            break
        pointer = f.offset(place.pointer, start - own, place.element)
        found.append(place._replace(pointer=pointer, stride=1, mask=mask))
    return found


class Loads:
    """The loads of one nest."""

    def __init__(self, nest: Nest) -> None:
        self._offsets: dict[tuple[Buffer, Hashable], set[int]] = defaultdict(set)
        for node in nest.nodes:
            if node.op == "load" and not node.args:
                track, offset = _track(node.attr)
                self._offsets[node.attr.buffer, track].add(offset)

    def load(self, f: Function, access: Access, place: Place, depth: int | None) -> Value:
        track, offset = _track(access)
        own = _place_in_run(self._offsets[access.buffer, track], offset, abs(place.stride))
        if own is None:
            return vectors.load(f, place, depth)
        place, order = _upwards(f, place)
        sources = [vectors.load(f, part, depth) for part in _whole_vectors(f, place, own)]
        last = len(sources) * place.lanes - 1
        return _picked(f, sources, [min(own + k * place.stride, last) for k in order])


class Stores:
    """The stores of one iteration to one buffer, held back until their run is complete."""

    def __init__(self, f: Function) -> None:
        self._f = f
        self._waiting: dict[Hashable, dict[int, tuple[Place, Value]]] = defaultdict(dict)

    def add(self, access: Access, place: Place, value: Value) -> None:
        f, lanes, stride = self._f, place.lanes, abs(place.stride)
        track, offset = _track(access)
        waiting = self._waiting[track]
        waiting[offset] = place, splat(f, value, lanes)
        if (own := _place_in_run(waiting, offset, stride)) is None:
            return
        values = [waiting.pop(offset - own + k)[1] for k in range(stride)]
        place, order = _upwards(f, place)
        for number, part in enumerate(_whole_vectors(f, place, own)):
            elements = range(number * lanes, (number + 1) * lanes)
            picks = [k % stride * lanes + order[k // stride] for k in elements]
            vectors.store(f, part, _picked(f, values, picks))

    def flush(self) -> None:
        """Write what is still waiting, each by itself."""
        for waiting in self._waiting.values():
            for place, value in waiting.values():
                vectors.store(self._f, place, value)
        self._waiting.clear()
