"""One GPU's memory, kernels and graphs, through CuPy."""

import array
import ctypes
import functools
import importlib
import importlib.util
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from types import ModuleType
from typing import Any, Concatenate, ParamSpec, TypeAlias

import numpy as np

from funcarr.backends.cuda import blas, library, ptx
from funcarr.backends.cuda.gemm import Gemm
from funcarr.core.devices import DLPACK_CUDA
from funcarr.core.errors import error
from funcarr.core.primitive import Primitive, quiet_context
from funcarr.core.types import ArrayType, NDArray, T, canonical_dtype

__all__ = ["Driver", "Exported", "Kernel", "Located", "Memory", "device_count", "driver"]

P = ParamSpec("P")
Pointer: TypeAlias = Any
"""A `cupy.cuda.MemoryPointer`, which goes back to the pool in stream order."""


class Memory:
    """Bytes on a GPU. When nothing needs them any more, they go to `home` if there is one.

    Attributes:
        holders: At least as many as there are arrays that hold it.
        is_foreign: Whether another library can see it.
    """

    __slots__ = ("holders", "home", "is_foreign", "pointer")

    def __init__(self, pointer: Pointer, home: deque[Pointer] | None = None) -> None:
        self.pointer, self.home, self.holders, self.is_foreign = pointer, home, 1, False

    def __del__(self) -> None:
        if self.home is not None:
            self.home.append(self.pointer)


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


class _OfThread(threading.local):
    """The event that a thread waits for. While it records: the stream, and what the graph needs."""

    event: Any = None
    stream: Any = None
    kept: list[object]
    taken: tuple[int, ...] = ()  # the sizes of the temporaries of the library's current call
    follows_kernel = False  # one of ours, and not a library's work


def _in_context(
    method: Callable[Concatenate["Driver", P], T],
) -> Callable[Concatenate["Driver", P], T]:
    """Leaving CuPy's `with device` would open a context on GPU 0, even if nobody uses it."""

    @functools.wraps(method)
    def wrapped(self: "Driver", /, *args: P.args, **kwargs: P.kwargs) -> T:
        if self._contexts.ctxGetCurrent() == self._context:
            return method(self, *args, **kwargs)
        with self._current():
            return method(self, *args, **kwargs)

    return wrapped


class Driver:
    """All work on one GPU, in the order of one stream. Any thread may use it.

    Attributes:
        overlaps: Whether a kernel can start before the one before it has ended.
        alarm: A word of the host's memory, which a kernel sets if any check ever fails.
    """

    def __init__(self, device_id: int) -> None:
        if not 0 <= device_id < (count := device_count()):
            raise error(ValueError, f"there is no gpu:{device_id}; this machine has {count}")
        self._id, self._cupy = device_id, _cupy()
        self._device, self._contexts = self._cupy.cuda.Device(device_id), self._cupy.cuda.driver
        if (found := int(self._device.compute_capability)) < ptx.OLDEST_ARCHITECTURE:
            message = f"gpu:{device_id} is sm_{found}; funcarr needs sm_75 (Turing) or later"
            raise error(RuntimeError, message)
        with self._current():
            # It takes turns with the default stream, where CuPy and PyTorch work. So neither side
            # can reuse memory that was shared with the other, while the other's kernels read it.
            self._stream = self._cupy.cuda.Stream(non_blocking=False)
            self._context = self._contexts.ctxGetCurrent()
            self.alarm = np.frombuffer(self._cupy.cuda.alloc_pinned_memory(8), np.int64, 1)
        self.alarm[0] = 0
        self.overlaps = found >= ptx.OVERLAPPING_ARCHITECTURE and is_installed("cuda.bindings")
        self.libraries, self._pool = (
            blas.Libraries(self._cupy, is_installed("nvmath")),
            self._cupy.get_default_memory_pool(),
        )
        self._thread, self._lock = _OfThread(), threading.RLock()
        self._latest = self._finished = object()  # each stands for all work up to some moment
        self._staged: deque[tuple[Any, Any]] = deque()
        self._ended_loans: deque[Pointer] = deque()
        self._still_read: deque[tuple[Any, Pointer]] = deque()

    @contextmanager
    def _current(self) -> Iterator[None]:
        previous = self._contexts.ctxGetCurrent()
        self._device.use()
        try:
            yield
        finally:
            if previous or self._id:  # with no context, CUDA takes the first GPU's anyway
                self._contexts.ctxSetCurrent(previous)

    @contextmanager
    def _working(self) -> Iterator[None]:
        """For CuPy's own functions, which use the current stream."""
        try:
            with self._current(), self._thread.stream or self._stream:
                yield
        finally:
            self._latest, self._thread.follows_kernel, self._thread.taken = object(), False, ()

    def _give_back_loans(self) -> None:
        """Another library may give its memory to a stream that does not wait for our kernels."""
        with self._lock:
            while self._ended_loans:
                self._still_read.append((self._stream.record(), self._ended_loans.popleft()))
            while self._still_read and self._still_read[0][0].done:
                self._still_read.popleft()

    @_in_context
    def allocate(self, nbytes: int, home: deque[Pointer] | None = None) -> Memory:
        if self._ended_loans or self._still_read:
            self._give_back_loans()
        try:
            with self._stream:  # the pool keeps each stream's memory apart
                return Memory(self._pool.malloc(min(max(nbytes, 1), 1 << 60)), home)
        except MemoryError:
            message = f"gpu:{self._id} is out of memory: {nbytes:,} more bytes are needed"
            raise error(MemoryError, message) from None

    @_in_context
    def copy(self, memory: Memory, nbytes: int) -> Memory:
        new = self.allocate(nbytes)
        new.pointer.copy_from_device_async(memory.pointer, nbytes, self._stream)
        self._latest = object()
        return new

    @_in_context
    def write_words(self, memory: Memory, words: Sequence[int]) -> None:
        data = array.array("Q", words)
        memory.pointer.copy_from_host_async(data.buffer_info()[0], 8 * len(data), self._stream)

    @_in_context
    def write(self, memory: Memory, data: NDArray, offset: int = 0) -> None:
        """Send contiguous bytes. They are copied at once, and arrive in their turn."""
        if data.nbytes <= _INLINE_COPY_BYTES:
            own = data.copy()  # `data` might be pinned, and then CUDA would read it later
            (memory.pointer + offset).copy_from_host_async(
                own.ctypes.data, own.nbytes, self._stream
            )
        else:
            raw = data.reshape(-1).view(np.uint8)
            for start in range(0, len(raw), _STAGE_BYTES):
                self._stage(memory.pointer + (offset + start), raw[start : start + _STAGE_BYTES])
        self._latest = object()

    def _stage(self, pointer: Pointer, raw: NDArray) -> None:
        """Send through pinned memory. That is scarce, so a long backlog does wait."""
        with self._lock:
            staged = self._staged
            while staged and (len(staged) >= _MOST_STAGES or staged[0][0].done):
                staged[0][0].synchronize()
                staged.popleft()
            pinned = self._cupy.cuda.alloc_pinned_memory(len(raw))
            np.frombuffer(pinned, np.uint8, len(raw))[:] = raw
            pointer.copy_from_host_async(pinned.ptr, len(raw), self._stream)
            staged.append((self._stream.record(), pinned))

    @_in_context
    def read(self, memory: Memory, type: ArrayType, offset: int = 0) -> NDArray:
        """Wait for all work so far, and copy an array to the host."""
        data = np.empty(type.shape, type.dtype)
        self.synchronize()
        (memory.pointer + offset).copy_to_host_async(data.ctypes.data, data.nbytes, self._stream)
        self._wait()
        return data

    def synchronize(self) -> None:
        """Wait for all work so far."""
        if (latest := self._latest) is not self._finished or self._ended_loans or self._still_read:
            self._wait()
            self._finished = latest

    @_in_context
    def _wait(self) -> None:
        """It polls, since Ctrl-C cannot interrupt CUDA's own wait."""
        cuda, thread = self._cupy.cuda, self._thread
        event = thread.event = thread.event or cuda.Event(disable_timing=True)
        self._stream.record(event)  # other threads may keep the stream itself busy for ever
        query, start = cuda.runtime.eventQuery, time.monotonic()
        while (answer := query(event.ptr)) == _NOT_READY:
            if time.monotonic() - start > _SPIN_SECONDS:
                time.sleep(_NAP_SECONDS)
        if answer:
            event.synchronize()  # raises, as a kernel has failed
        if self._ended_loans or self._still_read:
            self._give_back_loans()

    @_in_context
    def load(self, ir: str) -> Callable[[str], Kernel]:
        """Compile a module, and give a function that finds its kernels by name."""
        # `RawModule` would compile from source, with subnormals flushed to zero.
        module = self._cupy.cuda.Module()
        module.load(ptx.assemble(ir).encode())

        def kernel(name: str) -> Kernel:
            with self._current():
                return functools.partial(self._launch, module.get_function(name))

        return kernel

    @_in_context
    def _launch(self, function: Any, blocks: int, threads: int, arguments: Sequence[int]) -> None:
        if (stream := self._thread.stream) is None:
            function((blocks,), (threads,), arguments, 0, self._stream)
            self._latest = object()
            return
        self._thread.kept.append(function)
        if self.overlaps and self._thread.follows_kernel:
            _launch_early(function.ptr, blocks, threads, arguments, stream.ptr)
        else:
            function((blocks,), (threads,), arguments, 0, stream)
        self._thread.follows_kernel = True

    @_in_context
    def record(self, launch_all: Callable[[], None]) -> Callable[[], None]:
        """Capture work without running it, and give a function that replays it."""
        cuda = self._cupy.cuda
        # On a stream apart, other threads' work neither joins the graph nor spoils it.
        stream, temporaries = cuda.Stream(non_blocking=True), dict[tuple[int, int], Memory]()
        kept = self._thread.kept = [temporaries]
        stream.begin_capture()
        try:
            self._thread.stream, self._thread.follows_kernel = stream, False
            with cuda.using_allocator(functools.partial(self._temporary, temporaries)):
                launch_all()
        finally:
            del self._thread.stream, self._thread.kept
            graph = stream.end_capture()
        return functools.partial(self._replay, graph, kept)

    def _temporary(self, temporaries: dict[tuple[int, int], Memory], nbytes: int) -> Pointer:
        """A graph's library calls run in turn, and so share memory that lasts as long as it does.

        A pool of the graph's own would never give its memory back: CuPy's free chunks outlive it.
        """
        key = nbytes, self._thread.taken.count(nbytes)
        self._thread.taken += (nbytes,)
        if key not in temporaries:
            temporaries[key] = self.allocate(nbytes)
        return temporaries[key].pointer

    @_in_context
    def _replay(self, graph: Any, _kept: object) -> None:
        graph.launch(self._stream)
        self._latest = object()

    def multiply(self, gemm: Gemm, addresses: Sequence[int]) -> None:
        with self._lock, self._working():
            blas.multiply(self.libraries, gemm, addresses)

    def evaluate(
        self,
        primitive: Primitive[Any],
        params: Mapping[str, object],
        operands: Sequence[Located],
        results: Sequence[Located],
    ) -> None:
        """Fill in a primitive's dense results: by a CUDA library, or failing that on the host."""
        if all(type.size for _, _, type in (*operands, *results)):
            views = (self._view(*x) for x in (*operands, *results))
            if primitive in blas.ROUTINES:
                with self._lock, self._working():
                    return blas.ROUTINES[primitive](self.libraries, *views, **params)
            if primitive in library.ROUTINES:
                with suppress(library.Declined), self._working():
                    return library.ROUTINES[primitive](self._cupy, *views, **params)
        on_host = [self.read(memory, type, offset) for memory, offset, type in operands]
        found = quiet_context().run(primitive.evaluate, *on_host, **params)
        for (memory, offset, type), value in zip(results, primitive.as_list(found)):
            data = np.empty(type.shape, type.dtype)
            np.copyto(data, value, casting="unsafe")
            self.write(memory, data, offset)

    def _view(self, memory: Memory, offset: int, type: ArrayType) -> Any:
        return self._cupy.ndarray(type.shape, type.dtype, memory.pointer + offset)

    def export(self, memory: Memory, type: ArrayType) -> "Exported":
        """The memory as an array that other libraries can share."""
        if not memory.is_foreign:
            memory.is_foreign, memory.home = True, None
        return Exported(self._view(memory, 0, type), self._working)

    def adopt(self, producer: Any, copy: bool) -> tuple[Memory, ArrayType]:
        """Another library's array on this GPU, shared if kernels can read it as it is."""
        kind, number = producer.__dlpack_device__()
        if kind not in (DLPACK_CUDA, _DLPACK_MANAGED) or number != self._id:
            raise error(ValueError, f"this {type(producer).__name__} is not on gpu:{self._id}")
        with self._working():  # which the producer is told to order after its own work
            x = self._cupy.from_dlpack(producer)
            memory = Memory(x.data, self._ended_loans)  # which a copy reads too
            memory.is_foreign = True
            if copy or not x.flags.c_contiguous or x.data.ptr % 16:
                memory = Memory(x.copy().data)
        return memory if x.size else self.allocate(0), ArrayType(x.shape, canonical_dtype(x.dtype))


def is_installed(package: str) -> bool:
    parent = package.rpartition(".")[0]
    return (not parent or is_installed(parent)) and bool(importlib.util.find_spec(package))


def _launch_early(
    function: int, blocks: int, threads: int, arguments: Sequence[int], stream: int
) -> None:
    """Launch a kernel that itself waits for the one before. CuPy has no way to say so."""
    cuda = importlib.import_module("cuda.bindings.driver")
    early, config = cuda.CUlaunchAttribute(), cuda.CUlaunchConfig()
    early.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    early.value.programmaticStreamSerializationAllowed = 1
    config.gridDimX, config.blockDimX, config.hStream = blocks, threads, stream
    config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
    config.attrs, config.numAttrs = [early], 1
    values = tuple(arguments), (ctypes.c_uint64,) * len(arguments)
    if (status := cuda.cuLaunchKernelEx(config, function, values, 0)[0]).value:
        raise error(RuntimeError, f"CUDA refused to launch a kernel: {status.name}")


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
