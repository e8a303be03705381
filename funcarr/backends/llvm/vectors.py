"""Reading and writing memory from the lanes of a vector, at any stride."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from funcarr.backends.llvm.builder import FALSE, TRUE, Function, Value, type_text
from funcarr.backends.llvm.expressions import (
    any_lane,
    has_avx512,
    lane,
    mangled,
    shuffle,
    splat,
    vector,
)
from funcarr.backends.llvm.strides import power_of_two

LARGEST_SHUFFLED_STRIDE = 4
TRANSPOSABLE_STRIDES = 1, 2  # of a square's columns: real or complex numbers


class Place(NamedTuple):
    """Where the lanes of a vector are in memory.

    Attributes:
        pointer: Where the first lane is.
        size: The alignment in bytes.
        stride: The elements from one lane to the next.
        offsets: If not None, more elements to add for each lane.
        mask: If not None, which lanes may touch memory.
    """

    pointer: Value
    element: str
    size: int
    lanes: int = 1
    stride: int = 0
    offsets: Value | None = None
    mask: Value | None = None

    def pointers(self, f: Function) -> Value:
        steps = vector([k * self.stride for k in range(self.lanes)], "i64")
        offsets = steps if self.offsets is None else f.op("add", self.offsets, steps)
        return f.offset(self.pointer, offsets, self.element)

    def contiguous(self, f: Function) -> tuple["Place", list[int]] | None:
        """The run of memory that holds the lanes, if it is dense enough, and where each is."""
        if self.offsets or not (self.stride == -1 or 2 <= self.stride <= LARGEST_SHUFFLED_STRIDE):
            return None
        first = min(0, (self.lanes - 1) * self.stride)
        positions = [k * self.stride - first for k in range(self.lanes)]
        width = self.lanes * power_of_two(abs(self.stride))
        mask = self.mask
        if mask or self.stride > 1:
            mask = mask_of_lanes(
                f, mask or vector([1] * self.lanes, "i1"), _spread(positions, width)
            )
        pointer = f.offset(self.pointer, first, self.element)
        return self._replace(pointer=pointer, lanes=width, stride=1, mask=mask), positions


def known_bits(mask: Value) -> list[int] | None:
    """The lanes of a mask that is a constant."""
    is_constant = mask.name.startswith("<")
    return [int(bit[-1] == "1") for bit in mask.name[1:-1].split(", ")] if is_constant else None


def mask_of_lanes(f: Function, mask: Value, picks: Sequence[int]) -> Value:
    """Lanes picked from a mask. One past its end is false.

    A constant is picked here, or for AVX2 LLVM would load an unused register with no mask.
    """
    if bits := known_bits(mask):
        return vector([[*bits, 0][k] for k in picks], "i1")
    return shuffle(f, mask, splat(f, FALSE, mask.lanes), picks)


def _spread(positions: list[int], width: int) -> list[int]:
    """The picks that put each lane at its position, and one past the last lane elsewhere."""
    lanes = {position: k for k, position in enumerate(positions)}
    return [lanes.get(k, len(positions)) for k in range(width)]


def _masked(operation: str, element: str, lanes: int, pointer: Value) -> str:
    return f"llvm.masked.{operation}.{mangled(element, lanes)}.{mangled('ptr', pointer.lanes)}"


def _aligned(pointer: Value, size: int) -> Value:
    return pointer._replace(name=f"align {size} {pointer.name}")


def _whole_register(f: Function, place: Place) -> Place | None:
    """A masked run that is short of 16 bytes, lengthened with lanes that are off.

    For AVX-512 LLVM would lengthen it itself, and may leave rubbish in the rest of the mask.
    """
    if not (place.mask and place.stride == 1 and not place.offsets and has_avx512(f)):
        return None
    lanes = 16 // place.size
    if not 1 < place.lanes < lanes:
        return None
    picks = [min(k, place.lanes) for k in range(lanes)]
    return place._replace(lanes=lanes, mask=mask_of_lanes(f, place.mask, picks))


def _known_span(f: Function, place: Place) -> tuple[Place, range, list[int]] | None:
    """For a run with a constant mask: its lanes from the first that is on to the last, unmasked.

    The lanes that are off inside the span lie between two elements of one array, so they are safe
    to read.
    """
    is_run = place.stride == 1 and not place.offsets and place.lanes > 1
    bits = place.mask and is_run and known_bits(place.mask)
    if not bits or 1 not in bits:
        return None
    span = range(bits.index(1), len(bits) - bits[::-1].index(1))
    pointer = f.offset(place.pointer, span.start, place.element)
    return place._replace(pointer=pointer, lanes=len(span), mask=None), span, bits


def load(f: Function, place: Place, depth: int | None) -> Value:
    """Read the lanes. With a `depth`, the memory stays the same inside that scope."""
    element, lanes, pointer, mask = place.element, place.lanes, place.pointer, place.mask
    type = type_text(element, lanes)
    if run := place.contiguous(f):
        return shuffle(f, load(f, run[0], depth), None, run[1])
    if longer := _whole_register(f, place):
        return shuffle(f, load(f, longer, depth), None, range(lanes))
    # Without masked instructions, as on ARM, LLVM would go lane by lane.
    if not f.module.has_masked_memory and (known := _known_span(f, place)):
        whole, span, bits = known
        values = splat(f, load(f, whole, depth), max(2, whole.lanes))
        picks = [k - span.start if bit else values.lanes for k, bit in enumerate(bits)]
        return shuffle(f, values, Value("zeroinitializer", element, values.lanes), picks)
    is_run = lanes == 1 or (place.stride == 1 and not place.offsets)
    if mask and not known_bits(mask) and _lacks_masked_load(f, place):
        return _load_sparing_masks(f, place)
    if is_run and not mask:
        text = f"load {type}, {pointer}, align {place.size}"
    else:
        pointer, mask = pointer if is_run else place.pointers(f), mask or splat(f, TRUE, lanes)
        text = _masked_load(f, place._replace(mask=mask), pointer)
    if depth is None:
        return f.here(text, element, lanes)
    return f.pure(text, element, lanes, pointer, mask or pointer, Value("", "", 1, depth))


def _masked_load(f: Function, place: Place, pointer: Value) -> str:
    assert place.mask
    name = _masked("load" if pointer.lanes == 1 else "gather", place.element, place.lanes, pointer)
    rest = Value("zeroinitializer", place.element, place.lanes)
    return f.call_text(name, rest.type, [_aligned(pointer, place.size), place.mask, rest])


def _lacks_masked_load(f: Function, place: Place) -> bool:
    """Whether this is a run of memory that no instruction loads under a mask."""
    has_one = has_avx512(f) or (f.module.has_masked_memory and place.size >= 4)
    return place.lanes > 1 and place.stride == 1 and not place.offsets and not has_one


def _is_partial(f: Function, mask: Value) -> Value:
    return any_lane(f, f.op("xor", mask, splat(f, TRUE, mask.lanes)))


def _load_sparing_masks(f: Function, place: Place) -> Value:
    """LLVM would branch for each lane, though most vectors are whole."""
    assert place.mask
    is_partial, slot = (
        _is_partial(f, place.mask),
        f.variable(Value("poison", place.element, place.lanes)),
    )
    with f.when(is_partial, likely=False):
        f.store(f.here(_masked_load(f, place, place.pointer), place.element, place.lanes), slot)
    with f.when(f.negated(is_partial), likely=True):
        f.store(load(f, place._replace(mask=None), None), slot)
    return f.here(
        f"load {type_text(place.element, place.lanes)}, {slot}", place.element, place.lanes
    )


def store(f: Function, place: Place, value: Value) -> None:
    """Write the lanes, in order."""
    value, pointer = splat(f, value, place.lanes), place.pointer
    # LLVM makes a masked store of one lane a scalar one, and forgets any truncation folded into it.
    is_one_lane = place.mask and known_bits(place.mask) == [1] + [0] * (place.lanes - 1)
    if is_one_lane and place.lanes > 1 and not place.offsets:
        return f.do(f"store {lane(f, value, 0)}, {pointer}, align {place.size}")
    if run := place.contiguous(f):
        return store(f, run[0], shuffle(f, value, None, _spread(run[1], run[0].lanes)))
    if longer := _whole_register(f, place):
        return store(
            f, longer, shuffle(f, value, None, [k % place.lanes for k in range(longer.lanes)])
        )
    is_run = place.lanes == 1 or (place.stride == 1 and not place.offsets)
    if is_run and not place.mask:
        return f.do(f"store {value}, {pointer}, align {place.size}")
    if is_run and not has_avx512(f):
        return _store_sparing_masks(f, place, value)
    _masked_store(f, "store" if is_run else "scatter", place, value)


def _masked_store(f: Function, operation: str, place: Place, value: Value) -> None:
    pointer = place.pointer if operation == "store" else place.pointers(f)
    name, mask = _masked(operation, value.element, value.lanes, pointer), place.mask
    f.call(name, "void", value, _aligned(pointer, place.size), mask or splat(f, TRUE, place.lanes))


def _store_sparing_masks(f: Function, place: Place, value: Value) -> None:
    """ARM has no masked store, and AMD's before AVX-512 takes as long as a dozen plain ones."""
    assert place.mask
    if known := _known_span(f, place):
        whole, span, bits = known
        if sum(bits) == len(span):
            return store(f, whole, shuffle(f, value, None, span))
        for k in (k for k in span if bits[k]):
            one = Place(f.offset(place.pointer, k, place.element), place.element, place.size)
            store(f, one, lane(f, value, k))
    elif place.lanes > 1 and not known_bits(place.mask):
        is_partial = _is_partial(f, place.mask)
        with f.when(is_partial, likely=False):
            _masked_store(f, "store", place, value)
        with f.when(f.negated(is_partial), likely=True):
            store(f, place._replace(mask=None), value)
    else:
        _masked_store(f, "store", place, value)


def load_transposed(f: Function, place: Place, row: int, step: int, depth: int) -> Value:
    """One row of a square block whose first row is `place`, and whose columns go by `step`.

    The rows share the loads and the shuffles, which makes this much quicker than a gather.
    """
    lanes, half = place.lanes, place.lanes // 2
    starts = [f.offset(place.pointer, k * place.stride, place.element) for k in range(lanes)]
    columns = [load(f, place._replace(pointer=start, stride=step), depth) for start in starts]

    def entry(stage: int, k: int) -> Value:
        if stage == 1:
            return columns[k]
        picks = [k % 2 * half + j // 2 + j % 2 * lanes for j in range(lanes)]
        return shuffle(f, entry(stage // 2, k // 2), entry(stage // 2, k // 2 + half), picks)

    return entry(lanes, row)


def each_lane(
    f: Function, values: list[Value], count: Value | int, written_out: bool
) -> Iterator[list[Value]]:
    """The first `count` lanes of these vectors in turn, in a loop unless they are written out."""
    if written_out and isinstance(count, int):
        yield from ([lane(f, x, k) for x in values] for k in range(count))
        return
    slots = [f.alloca(8 * x.lanes) for x in values]
    for x, slot in zip(values, slots):
        f.store(x, slot)
    with f.loop(count) as turn:
        yield [f.load(x.element, f.offset(s, turn.index, x.element)) for x, s in zip(values, slots)]


def halves(f: Function, x: Value) -> tuple[Value, Value]:
    half = x.lanes // 2
    if half == 1:
        return lane(f, x, 0), lane(f, x, 1)
    return shuffle(f, x, None, range(half)), shuffle(f, x, None, range(half, x.lanes))
