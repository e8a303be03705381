"""One GPU's memory, kernels and graphs, through CuPy."""

import functools
import importlib
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from funcarr.backends.cuda import library, ptx
from funcarr.core.devices import DLPACK_CUDA
from funcarr.core.errors import error
from funcarr.core.primitive import Primitive, quiet_context
from funcarr.core.types import ArrayType, NDArray, canonical_dtype

__all__ = ["Driver", "Exported", "Kernel", "Located", "Memory", "device_count", "driver"]

Memory: TypeAlias = Any
"""A `_Loan`, or a `cupy.cuda.MemoryPointer`, which goes back to the pool in stream order."""
Kernel: TypeAlias = Callable[[int, int, Sequence[int]], None]
"""From `(blocks, threads, arguments)` to a launch. Each argument is passed in 64 bits."""
Located: TypeAlias = tuple[Memory, int, ArrayType]
"""A dense array, at an offset in bytes."""

_INLINE_COPY_BYTES = 64 << 10  # CUDA sends this much along with the command
_STAGE_BYTES, _MOST_STAGES = 16 << 20, 16
_SPIN_SECONDS, _NAP_SECONDS = 0.02, 0.0002
_NOT_READY = 600  # cudaErrorNotReady
_DLPACK_MANAGED = 13
_INSTALL = "`pip install 'funcarr[cuda12]'`, or `funcarr[cuda13]` for a CUDA 13 driver"


def _cupy() -> ModuleType:
    try:
        return importlib.import_module("cupy")
    except ImportError as cause:
        message = f"a GPU needs CuPy, which could not be imported; install it with {_INSTALL}"
        raise error(RuntimeError, message) from cause


def device_count() -> int:
    """How many NVIDIA GPUs there are. Raises if CuPy, the driver or a card is missing."""
    runtime = _cupy().cuda.runtime
    try:
        return int(runtime.getDeviceCount())
    except runtime.CUDARuntimeError as cause:
        message = (
            f"CuPy is installed, but finds no NVIDIA driver with a usable GPU ({cause}); install "
            "or update the driver from https://www.nvidia.com/drivers until `nvidia-smi` lists "
            "the card, with a CUDA version no older than CuPy's"
        )
        raise error(RuntimeError, message) from None


_drivers: dict[int, "Driver"] = {}


def driver(device_id: int) -> "Driver":
    """The one driver of this GPU."""
    return _drivers.get(device_id) or _drivers.setdefault(device_id, Driver(device_id))


class _Capture(threading.local):
    """While a thread records a graph: where its launches go, and the kernels that they use."""

    stream: Any = None
    kernels: list[object]


class _Loan:
    """Another library's memory. It may give that to a stream that does not wait for ours."""

    def __init__(self, memory: Memory, ended: deque[Memory]) -> None:
        self._memory, self.ptr = memory, memory.ptr
        weakref.finalize(self, ended.append, memory)

    def __add__(self, offset: int) -> Memory:
        return self._memory + offset


class Driver:
    """All work on one GPU, in the order of one stream. Any thread may use it."""

    def __init__(self, device_id: int) -> None:
        if not 0 <= device_id < (count := device_count()):
            raise error(ValueError, f"there is no gpu:{device_id}; this machine has {count}")
        self._id, self._cupy = device_id, _cupy()
        self._device = self._cupy.cuda.Device(device_id)
        if int(found := self._device.compute_capability) < ptx.OLDEST_ARCHITECTURE:
            message = f"gpu:{device_id} is sm_{found}; funcarr needs sm_75 (Turing) or later"
            raise error(RuntimeError, message)
        with self._current():
            # It takes turns with the default stream, where CuPy and PyTorch work. So neither side
            # can reuse memory that was shared with the other, while the other's kernels read it.
            self._stream = self._cupy.cuda.Stream(non_blocking=False)
        self._pool = self._cupy.get_default_memory_pool()
        self._capture, self._lock = _Capture(), threading.RLock()
        self._staged: deque[tuple[Any, Any]] = deque()
        self._ended_loans: deque[Memory] = deque()
        self._still_read: deque[tuple[Any, Memory]] = deque()

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Leaving CuPy's `with device` would open a context on GPU 0, even if nobody uses it."""
        contexts = self._cupy.cuda.driver
        previous = contexts.ctxGetCurrent()
        self._device.use()
        try:
            yield
        finally:
            contexts.ctxSetCurrent(previous)

    @contextmanager
    def _working(self) -> Iterator[None]:
        """For CuPy's own functions, which use the current stream."""
        with self._current(), self._stream:
            yield

    def _give_back_loans(self) -> None:
        """Let go of each once the kernels that were launched before its end have run."""
        if not (self._ended_loans or self._still_read):
            return
        with self._lock, self._current():
            while self._ended_loans:
                self._still_read.append((self._stream.record(), self._ended_loans.popleft()))
            while self._still_read and self._still_read[0][0].done:
                self._still_read.popleft()

    def allocate(self, nbytes: int) -> Memory:
        self._give_back_loans()
        try:
            with self._working():  # the pool keeps each stream's memory apart
                return self._pool.malloc(min(max(nbytes, 1), 1 << 60))
        except MemoryError:
            message = f"gpu:{self._id} is out of memory: {nbytes:,} more bytes are needed"
            raise error(MemoryError, message) from None

    def address(self, memory: Memory) -> int:
        return int(memory.ptr)

    def write(self, memory: Memory, data: NDArray) -> None:
        """Send contiguous bytes. They are copied at once, and arrive in their turn."""
        with self._current():
            if data.nbytes <= _INLINE_COPY_BYTES:
                own = data.copy()  # `data` might be pinned, and then CUDA would read it later
                memory.copy_from_host_async(own.ctypes.data, own.nbytes, self._stream)
                return
            raw = data.reshape(-1).view(np.uint8)
            for start in range(0, len(raw), _STAGE_BYTES):
                self._stage(memory + start, raw[start : start + _STAGE_BYTES])

    def _stage(self, memory: Memory, raw: NDArray) -> None:
        """Send through pinned memory. That is scarce, so a long backlog does wait."""
        with self._lock:
            staged = self._staged
            while staged and (len(staged) >= _MOST_STAGES or staged[0][0].done):
                staged[0][0].synchronize()
                staged.popleft()
            pinned = self._cupy.cuda.alloc_pinned_memory(len(raw))
            np.frombuffer(pinned, np.uint8, len(raw))[:] = raw
            memory.copy_from_host_async(pinned.ptr, len(raw), self._stream)
            staged.append((self._stream.record(), pinned))

    def read(self, memory: Memory, type: ArrayType, offset: int = 0) -> NDArray:
        """Wait for all work so far, and copy an array to the host."""
        data = np.empty(type.shape, type.dtype)
        self.synchronize()
        with self._current():
            (memory + offset).copy_to_host_async(data.ctypes.data, data.nbytes, self._stream)
            self._stream.record().synchronize()
        return data

    def synchronize(self) -> None:
        """Wait for all work so far. It polls, since Ctrl-C cannot interrupt CUDA's own wait."""
        query, start = self._cupy.cuda.runtime.eventQuery, time.monotonic()
        with self._current():
            event = self._stream.record()  # other threads may keep the stream itself busy for ever
            while query(event.ptr) == _NOT_READY:
                if time.monotonic() - start > _SPIN_SECONDS:
                    time.sleep(_NAP_SECONDS)
            event.synchronize()  # raises if a kernel has failed
        self._give_back_loans()

    def load(self, ir: str) -> Callable[[str], Kernel]:
        """Compile a module, and give a function that finds its kernels by name."""
        # `RawModule` would compile from source, with subnormals flushed to zero.
        module, code = self._cupy.cuda.Module(), ptx.assemble(ir).encode()
        with self._current():
            module.load(code)

        def kernel(name: str) -> Kernel:
            with self._current():
                return functools.partial(self._launch, module.get_function(name))

        return kernel

    def _launch(
        self, function: Callable[..., None], blocks: int, threads: int, arguments: Sequence[int]
    ) -> None:
        if (stream := self._capture.stream) is not None:
            self._capture.kernels.append(function)
        with self._current():
            function((blocks,), (threads,), arguments, 0, stream or self._stream)

    def record(self, launch_all: Callable[[], None]) -> Callable[[], None]:
        """Capture kernel launches without running them, and give a function that replays them."""
        kernels = self._capture.kernels = []
        with self._current():
            # On a stream apart, other threads' work neither joins the graph nor spoils it.
            stream = self._cupy.cuda.Stream(non_blocking=True)
            stream.begin_capture()
            try:
                self._capture.stream = stream
                launch_all()
            finally:
                vars(self._capture).clear()
                graph = stream.end_capture()

        def replay(_kept_loaded: object = kernels) -> None:
            with self._lock, self._current():
                graph.launch(self._stream)

        return replay

    def evaluate(
        self,
        primitive: Primitive[Any],
        params: Mapping[str, object],
        operands: Sequence[Located],
        results: Sequence[Located],
    ) -> None:
        """Fill in a primitive's dense results: by a CUDA library, or failing that on the host."""
        arrays = [*operands, *results]
        if primitive in library.ROUTINES and all(type.size for _, _, type in arrays):
            try:
                with self._working():
                    routine = library.ROUTINES[primitive]
                    return routine(self._cupy, *(self._view(*x) for x in arrays), **params)
            except library.Declined:
                pass
        on_host = [self.read(memory, type, offset) for memory, offset, type in operands]
        found = quiet_context().run(primitive.evaluate, *on_host, **params)
        for (memory, offset, type), value in zip(results, primitive.as_list(found)):
            data = np.empty(type.shape, type.dtype)
            np.copyto(data, value, casting="unsafe")
            self.write(memory + offset, data)

    def _view(self, memory: Memory, offset: int, type: ArrayType) -> Any:
        return self._cupy.ndarray(type.shape, type.dtype, memory + offset)

    def export(self, memory: Memory, type: ArrayType) -> "Exported":
        """The memory as an array that other libraries can share."""
        return Exported(self._view(memory, 0, type), self._working)

    def adopt(self, producer: Any, copy: bool) -> tuple[Memory, ArrayType]:
        """Another library's array on this GPU, shared if kernels can read it as it is."""
        kind, number = producer.__dlpack_device__()
        if kind not in (DLPACK_CUDA, _DLPACK_MANAGED) or number != self._id:
            raise error(ValueError, f"this {type(producer).__name__} is not on gpu:{self._id}")
        with self._working():  # which the producer is told to order after its own work
            x = self._cupy.from_dlpack(producer)
            memory = _Loan(x.data, self._ended_loans)  # which a copy reads too
            if copy or not x.flags.c_contiguous or x.data.ptr % 16:
                memory = x.copy().data
        return memory if x.size else self.allocate(0), ArrayType(x.shape, canonical_dtype(x.dtype))


class Exported:
    """CuPy orders a consumer after the current stream, so ours is made current for the exchange."""

    def __init__(self, array: Any, working: Callable[[], AbstractContextManager[None]]) -> None:
        self._array, self._working = array, working

    def __dlpack__(self, *, copy: object = None, **options: object) -> object:
        with self._working():
            if copy:  # CuPy itself copies only to the host
                return self._array.copy().__dlpack__(**options)
            return self._array.__dlpack__(copy=copy, **options)

    def __dlpack_device__(self) -> object:
        return self._array.__dlpack_device__()

    @property
    def __cuda_array_interface__(self) -> object:
        with self._working():
            return self._array.__cuda_array_interface__
