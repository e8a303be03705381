"""A program as kernels, and calling it."""

import copy
import threading
from collections import deque
from collections.abc import Sequence

from funcarr import pytree
from funcarr.backends.cuda import driver, tuning
from funcarr.backends.cuda.arrays import DELETED, GpuArray, Status, inherited, put
from funcarr.backends.cuda.plan import Plan, Run
from funcarr.core.array import Array
from funcarr.core.backend import Shortcut, Slot
from funcarr.core.devices import Device
from funcarr.core.program import Program
from funcarr.pytree import PyTree


class GpuExecutable:
    """A program on one GPU. A call launches its work and returns, without waiting for it."""

    def __init__(self, program: Program, device: Device) -> None:
        self._device, self._driver = device, driver.driver(device.id)
        self._plan, self._output_types = Plan(program, device), program.output_types
        self._overwrites = dict(sorted((output, source) for source, output in program.overwrites))
        sizes = [t.nbytes for k, t in enumerate(self._output_types) if k not in self._overwrites]
        # For the arena and each new result: its bytes, and memory that earlier calls have freed.
        self._needs: list[tuple[int, deque[driver.Pointer] | None]] = [
            (size, deque(maxlen=2) if size <= tuning.LARGEST_SPARE else None)
            for size in (self._plan.arena_bytes, *sizes)
        ]
        self._status: Status | None = None
        self._lock = threading.RLock()  # calls share the frame

    def __call__(self, arguments: Sequence[Array], /) -> list[Array]:
        return self._call([put(x, self._device) for x in arguments])

    def _call(self, inputs: list[GpuArray]) -> list[Array]:
        gpu, plan, device = self._driver, self._plan, self._device
        statuses = inherited(pending) if (pending := [x for x in inputs if x.statuses]) else []
        with self._lock:
            arena, *outputs = [
                driver.Memory(spares.pop(), spares) if spares else gpu.allocate(size, spares)
                for size, spares in self._needs
            ]
            if plan.failures:
                self._status = Status(gpu, plan.failures, self._status)
                statuses.append(self._status)
            plan.run(Run([arena, *[x.memory for x in inputs], *outputs], self._status, {}))
        for position, source in self._overwrites.items():
            outputs.insert(position, inputs[source].memory)
        return [GpuArray(device, x, type, statuses) for x, type in zip(outputs, self._output_types)]

    def overwritable(self, x: Array, is_alone: bool) -> Array:
        placed = put(x, self._device)
        is_unshared = is_alone and placed.memory.holders == 1 and not placed.memory.is_foreign
        if placed is not x or is_unshared:
            return placed
        memory = self._driver.copy(placed.memory, x.nbytes)
        return GpuArray(self._device, memory, x.type, placed.statuses)

    def resident(self, constants: Sequence[Array], /) -> list[Array]:
        return [copy.copy(put(x, self._device)) for x in constants]

    def shortcut(
        self, args: PyTree, kwargs: PyTree, constants: Sequence[Array], result: PyTree
    ) -> Shortcut | None:
        """For calls whose arguments are all arrays on this GPU."""
        slots, _, key = pytree.flatten_with_key((args, kwargs))
        if not all(
            isinstance(x, Slot) and not x.weak and x.number == k for k, x in enumerate(slots)
        ):
            return None
        number, wanted = self._device.id, [slot.type for slot in slots]
        unflatten, last = (
            pytree.flatten(result)[1].unflatten,
            [put(x, self._device) for x in constants],
        )
        is_flat = not kwargs and list(args) == slots

        def call(args: PyTree, kwargs: PyTree) -> PyTree:
            if is_flat and not kwargs:
                leaves = args
            else:
                leaves, _, found = pytree.flatten_with_key((args, kwargs))
                if found != key:
                    return NotImplemented
            types = [
                type(x) is GpuArray
                and x.memory is not DELETED
                and x._device.id == number
                and x.type
                for x in leaves
            ]
            return unflatten(self._call([*leaves, *last])) if types == wanted else NotImplemented

        return call
