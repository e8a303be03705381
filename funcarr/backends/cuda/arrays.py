"""Arrays in a GPU's memory, and errors that the device has yet to report."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from funcarr.backends.cuda import driver
from funcarr.core.array import Array, donated_error
from funcarr.core.devices import DLPACK_CUDA, Device
from funcarr.core.types import INT64, ArrayType, NDArray
from funcarr.primitives.checks import Failure

_STATUS_TYPE = ArrayType((2,), INT64)
_MOST_PENDING = 64
DELETED = driver.Memory(None)


class Status:
    """Where one call's kernels note a failed check: its number from 1, and its detail."""

    def __init__(
        self, gpu: driver.Driver, failures: Sequence[Failure], earlier: Status | None
    ) -> None:
        """An earlier one that has passed still holds zeros, and so can give its memory."""
        self._driver, self._failures, self.has_passed = gpu, failures, False
        if earlier and earlier.has_passed:
            self.memory: driver.Memory = earlier.memory
        else:
            self.memory = gpu.allocate(_STATUS_TYPE.nbytes)
            gpu.write_words(self.memory, (0, 0))

    def failure(self) -> Exception | None:
        """Wait for the device, and give the exception if there is one."""
        if self.has_passed:
            return None
        self._driver.synchronize()
        if not self._driver.alarm[0]:
            return None
        number, detail = self._driver.read(self.memory, _STATUS_TYPE)
        return self._failures[number - 1].exception(int(detail)) if number else None


def _failed(statuses: Sequence[Status]) -> list[Status]:
    """Wait for these, and give those whose check has failed."""
    for status in statuses:
        status.has_passed = status.failure() is None
    return [status for status in statuses if not status.has_passed]


def inherited(arrays: Iterable[GpuArray]) -> list[Status]:
    """The checks that these arrays depend on. Now and then it waits, or they would pile up."""
    statuses = list(dict.fromkeys(s for x in arrays for s in x.statuses if not s.has_passed))
    return _failed(statuses)[:1] if len(statuses) > _MOST_PENDING else statuses


class GpuArray(Array):
    """An array that may still be being computed. Reading it waits, and raises what went wrong."""

    __slots__ = ("_device", "memory", "statuses")
    is_committed, is_plain = True, False

    def __init__(
        self,
        device: Device,
        memory: driver.Memory,
        type: ArrayType,
        statuses: Sequence[Status] = (),
    ) -> None:
        self._device, self.type, self.statuses = device, type, statuses
        self.memory: driver.Memory = memory

    @property
    def device(self) -> Device:
        return self._device

    @property
    def buffer(self) -> NDArray:  # type: ignore[override]
        self._raise_failures()
        return driver.driver(self._device.id).read(self.memory, self.type)

    def __copy__(self) -> GpuArray:
        self.memory.holders += 1
        return GpuArray(self._device, self.memory, self.type, self.statuses)

    def delete(self) -> None:
        self.memory.holders -= 1
        self.memory = DELETED

    def is_deleted(self) -> bool:
        return self.memory is DELETED

    def _raise_failures(self) -> None:
        if self.memory is DELETED:
            raise donated_error(self)
        for status in self.statuses and _failed(self.statuses):
            raise status.failure() or AssertionError

    def block_until_ready(self) -> Array:
        driver.driver(self._device.id).synchronize()
        self._raise_failures()
        return self

    def _exported(self) -> driver.Exported:
        self._raise_failures()
        return driver.driver(self._device.id).export(self.memory, self.type)

    def __dlpack__(self, **options: object) -> object:
        return self._exported().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self._device.id

    @property
    def __cuda_array_interface__(self) -> object:
        return self._exported().__cuda_array_interface__


def put(x: Array, device: Device) -> GpuArray:
    """The array on this GPU, copied through the host unless it is there."""
    if isinstance(x, GpuArray) and x.device == device and not x.is_deleted():
        return x
    gpu = driver.driver(device.id)
    memory = gpu.allocate(x.nbytes)
    gpu.write(memory, np.ascontiguousarray(x.buffer))
    return GpuArray(device, memory, x.type)


def adopt(producer: Any, copy: bool) -> GpuArray:
    """An array that shares or copies the memory of another library's, through DLPack."""
    number = int(producer.__dlpack_device__()[1])
    return GpuArray(Device("gpu", number), *driver.driver(number).adopt(producer, copy))
