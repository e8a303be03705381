"""As much of CuPy as funcarr uses, on host memory, with kernels run by the emulator.

It has no name that CuPy lacks, as `test_cupy_api` checks, and it insists on the rules of streams.
"""

import contextlib
import ctypes
import sys
import threading
import weakref
from collections import deque
from types import ModuleType, SimpleNamespace

import numpy as np

from tests.gpu import fake_libraries
from tests.gpu.assembler import assembling
from tests.gpu.emulator import EmulatedModule

POISON, MARGIN, CAPACITY = 0xFF, 256, 1 << 32
machine = SimpleNamespace(
    order="forward", sources={}, allocations=weakref.WeakSet(), overruns=[], opened=set(),
    functions=weakref.WeakValueDictionary(), streams=weakref.WeakValueDictionary(),
    is_behind=False,  # whether the events that are recorded have yet to happen
)  # fmt: skip
_freed = deque(maxlen=64)  # so that a use after free reads poison


class _Current(threading.local):
    def __init__(self):
        self.context, self.streams = 0, [None]  # a context is its device's number plus 1, or 0
        self.allocator = None


_current = _Current()


def _on_own_stream():
    assert _current.streams[-1] is not None, "work on the default stream"


class Device:
    compute_capability = "90"

    def __init__(self, device):
        self._id = device

    def use(self):
        machine.opened.add(self._id)
        _current.context = self._id + 1


class Event:
    def __init__(self, block=False, disable_timing=False):
        self.ptr = id(self)

    @property
    def done(self):
        return not machine.is_behind

    def synchronize(self):
        pass


class Graph:
    def launch(self, stream):
        with stream:
            for work in self._work:
                work()


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.ptr, self._device, self._graph = id(self), _current.context, None
        assert self._device, "this would open a context on GPU 0"
        machine.streams[self.ptr] = self

    def _do(self, work):
        """Now, or whenever the graph that is being recorded is launched."""
        self._use()
        self._graph._work.append(work) if self._graph else work()

    def _use(self):
        assert self._device == _current.context, "a stream of another device"

    def __enter__(self):
        self._use()
        _current.streams.append(self)

    def __exit__(self, *_):
        _current.streams.pop()

    def record(self, event=None):
        self._use()
        assert not self._graph
        return event or Event()

    def begin_capture(self):
        self._graph = Graph()
        self._graph._work = []

    def end_capture(self):
        graph, self._graph = self._graph, None
        return graph


class Function:
    def __call__(self, grid, block, args, shared_mem, stream):
        function, args = weakref.ref(self), list(args)  # a graph does not keep its modules loaded
        stream._do(lambda: function()._run(*grid, *block, args))

    def _run(self, blocks, threads, args):
        self._module.launch(self._name, blocks, threads, args, machine.order)


class Module:
    def load(self, cubin):
        with assembling(cubin):
            self._module = EmulatedModule(machine.sources[cubin.decode()])

    def get_function(self, name):
        function = Function()
        function._module, function._name, function.ptr = self._module, name, id(function)
        machine.functions[function.ptr] = function
        return function


class Allocation:
    """Poisoned bytes, between margins that nothing may write to."""

    def __init__(self, size):
        raw = np.full(size + 3 * MARGIN, POISON, np.uint8)
        self.whole = raw[-raw.ctypes.data % MARGIN :][: size + 2 * MARGIN]
        self.inner = self.whole[MARGIN:-MARGIN]
        machine.allocations.add(self)

    def check(self):
        if min(self.whole[:MARGIN].min(), self.whole[-MARGIN:].min()) != POISON:
            machine.overruns.append(f"a write outside {len(self.inner)} bytes")
            self.whole[:MARGIN] = self.whole[-MARGIN:] = POISON

    def __del__(self, is_finalizing=sys.is_finalizing):
        if is_finalizing():
            return
        self.check()
        self.whole[:] = POISON
        _freed.append(self.whole)


class MemoryPointer:
    def _at(ptr, stop, owner):
        pointer = MemoryPointer()
        pointer.ptr, pointer._stop, pointer._owner = ptr, stop, owner
        return pointer

    def __add__(x, y):
        return MemoryPointer._at(x.ptr + y, x._stop, x._owner)

    def _copy(self, target, source, size, stream):
        stream._use()
        assert self.ptr + size <= self._stop and not stream._graph
        ctypes.memmove(target, source, size)

    def copy_from_host_async(self, mem, size, stream):
        self._copy(self.ptr, mem, size, stream)

    def copy_from_device_async(self, src, size, stream):
        self._copy(self.ptr, src.ptr, size, stream)

    def copy_to_host_async(self, mem, size, stream):
        self._copy(mem, self.ptr, size, stream)


class MemoryPool:
    def malloc(self, size):
        _on_own_stream()
        assert not _current.streams[-1]._graph, "a recording stream's memory is never reused"
        if size > CAPACITY:
            raise MemoryError
        start = (allocation := Allocation(size)).inner.ctypes.data
        return MemoryPointer._at(start, start + size, allocation)


class PinnedMemoryPointer(bytearray):
    @property
    def ptr(self):
        return np.frombuffer(self, np.uint8).ctypes.data


def _wrap(value, owner=None):
    if isinstance(value, tuple):
        return tuple(map(_wrap, value))
    x = ndarray.__new__(ndarray)
    x._a, x._owner = np.asarray(value), owner
    return x


def _unwrap(value):
    assert not isinstance(value, np.ndarray), "a host array where CuPy needs its own"
    return value._a if isinstance(value, ndarray) else value


def _call(function, *args, **kwargs):
    _on_own_stream()
    args, kwargs = list(map(_unwrap, args)), {k: _unwrap(x) for k, x in kwargs.items()}
    with np.errstate(all="ignore"):
        if not (stream := _current.streams[-1])._graph:
            return _wrap(function(*args, **kwargs))
        assert function in _RECORDABLE and _current.allocator, "the shared pool would reuse this"
        result = None if function is np.copyto else function(*args, **kwargs)
    if result is not None:
        first, pointer = result, _current.allocator(result.nbytes)
        result = ndarray(first.shape, first.dtype, pointer)._a
        result[...] = first
    again = lambda: function(*args, **kwargs)
    stream._do(again if result is None else lambda: np.copyto(result, again()))
    return _wrap(result)


_RECORDABLE = np.copyto, np.empty, np.arange, np.ndarray.copy


@contextlib.contextmanager
def using_allocator(allocator):
    _current.allocator = allocator
    yield
    _current.allocator = None


def _attribute(name):
    return property(lambda self: getattr(self._a, name))


class ndarray:
    shape, dtype, strides, flags = map(_attribute, ("shape", "dtype", "strides", "flags"))
    ndim, size, itemsize = map(_attribute, ("ndim", "size", "itemsize"))

    def __init__(self, shape, dtype, memptr, strides=None):
        raw = (ctypes.c_char * (memptr._stop - memptr.ptr)).from_address(memptr.ptr)
        self._a, self._owner = np.ndarray(shape, dtype, raw, strides=strides), memptr

    @property
    def data(self):
        stop = np.lib.array_utils.byte_bounds(self._a)[1]
        return MemoryPointer._at(self._a.ctypes.data, stop, self)

    @property
    def imag(self):
        return _wrap(self._a.imag, self)

    def __getitem__(self, key):
        return _wrap(self._a[key], self)

    def __setitem__(self, key, value):
        self._a[key] = _unwrap(value)

    def __bool__(self):
        return bool(self._a)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("CuPy's arrays are not converted implicitly")

    def all(self):
        return _call(np.all, self)

    def astype(self, dtype, order="K", casting=None, subok=None, copy=True):
        return _wrap(self._a.astype(dtype, copy=copy), self)

    def copy(self):
        return _call(np.ndarray.copy, self)

    def swapaxes(self, axis1, axis2):
        return _wrap(self._a.swapaxes(axis1, axis2), self)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        assert not copy
        return self  # in place of a capsule

    def __dlpack_device__(self):
        return 2, 0

    @property
    def __cuda_array_interface__(self):
        return {**self._a.__array_interface__, "stream": getattr(_current.streams[-1], "ptr", 1)}


class ReductionKernel:
    def __init__(self, in_params, out_params, map_expr, reduce_expr, post_map_expr, identity, name):
        assert (map_expr, reduce_expr) == ("x * y", "a + b")

    def __call__(self, *args, axis):
        return _call(lambda x, y: np.sum(x * y, axis, x.dtype), *args)


class CUDARuntimeError(RuntimeError):
    pass


def from_dlpack(array):
    _on_own_stream()
    return array.__dlpack__(stream=_current.streams[-1].ptr, max_version=(1, 0), copy=None)


def _empty(shape, dtype):
    x = _call(np.empty, shape, dtype)
    x._a.reshape(-1).view(np.uint8)[:] = POISON
    return x


def _irfft(a, n, axis, norm):
    ends = np.take(a._a, [0] if n % 2 else [0, n // 2], axis)
    assert not ends.imag.any(), "cuFFT's result is undefined"
    return _call(np.fft.irfft, a, n, axis, norm)


def _radix_order(a):
    """Like CUB's, it puts NaN first if its sign bit is set."""
    keys = np.where(np.isnan(a) & np.signbit(a), -np.inf, a) if a.dtype.kind == "f" else a
    return np.argsort(keys, stable=True)


def _ufunc(function):
    return lambda *args: _call(function, *args)


def _handle():
    _on_own_stream()
    assert not _current.streams[-1]._graph, "CuPy's bindings refuse to be recorded"
    return fake_libraries.Handle(_current.streams[-1])


def cuLaunchKernelEx(config, f, kernelParams, extra):
    (early,), (values, types) = config.attrs, kernelParams
    assert (early.id, early.value.programmaticStreamSerializationAllowed, config.numAttrs) == (
        6,
        1,
        1,
    )
    assert set(types) == {ctypes.c_uint64} and len(types) == len(values)
    function = machine.functions[f]
    assert function._module.waits_first(function._name), "it would race with the kernel before"
    function((config.gridDimX,), (config.blockDimX,), values, 0, machine.streams[config.hStream])
    return (SimpleNamespace(value=0),)


cupy = ModuleType("cupy")
vars(cupy).update(
    ndarray=ndarray,
    ReductionKernel=ReductionKernel,
    from_dlpack=from_dlpack,
    get_default_memory_pool=lambda: MemoryPool(),
    empty=_empty,
    zeros=lambda shape, dtype: _call(np.zeros, shape, dtype),
    arange=lambda start, stop, step, dtype: _call(np.arange, start, stop, step, dtype=dtype),
    copyto=lambda dst, src, casting: _call(np.copyto, dst, src, casting),
    where=lambda condition, x, y: _call(np.where, condition, x, y),
    **{f.__name__: _ufunc(f) for f in (np.isnan, np.isfinite, np.subtract)},
    sort=lambda a: _call(lambda x: np.take_along_axis(x, _radix_order(x), -1), a),
    argsort=lambda a: _call(_radix_order, a),
    fft=SimpleNamespace(
        fftn=lambda a, s, axes, norm: _call(np.fft.fftn, a, s, axes, norm),
        ifftn=lambda a, s, axes, norm: _call(np.fft.ifftn, a, s, axes, norm),
        rfftn=lambda a, s, axes, norm: _call(np.fft.rfftn, a, s, axes, norm),
        irfft=_irfft,
    ),
    linalg=SimpleNamespace(
        eigh=lambda a: _call(np.linalg.eigh, a),
        eigvalsh=lambda a: _call(np.linalg.eigvalsh, a),
        qr=lambda a, mode: _call(np.linalg.qr, a, mode),
        svd=lambda a, full_matrices, compute_uv=True: _call(
            np.linalg.svd, a, full_matrices, compute_uv
        ),
    ),
    cuda=SimpleNamespace(
        **{x.__name__: x for x in (Device, Event, Function, Graph, Module, Stream)},
        **{x.__name__: x for x in (MemoryPointer, MemoryPool, PinnedMemoryPointer)},
        using_allocator=using_allocator,
        get_current_stream=lambda: _current.streams[-1],
        alloc_pinned_memory=lambda size: PinnedMemoryPointer(size),
        runtime=SimpleNamespace(
            CUDARuntimeError=CUDARuntimeError,
            getDeviceCount=lambda: 2,
            eventQuery=lambda event: 0,
        ),
        driver=SimpleNamespace(
            ctxGetCurrent=lambda: _current.context,
            ctxSetCurrent=lambda ctx: setattr(_current, "context", ctx),
        ),
        device=SimpleNamespace(get_cublas_handle=_handle, get_cusolver_handle=_handle),
        cublas=fake_libraries.of_cupy(fake_libraries.BLAS),
        cusolver=fake_libraries.of_cupy(fake_libraries.SOLVER),
    ),
)
cupyx = SimpleNamespace(errstate=lambda *, linalg: np.errstate())
NVIDIA_BINDINGS = {
    "nvmath.bindings.cublas": fake_libraries.of_nvidia(fake_libraries.BLAS, machine.streams),
    "nvmath.bindings.cusolverDn": fake_libraries.of_nvidia(fake_libraries.SOLVER, machine.streams),
    "cuda.bindings.driver": SimpleNamespace(
        CUlaunchAttribute=lambda: SimpleNamespace(value=SimpleNamespace()),
        CUlaunchAttributeID=SimpleNamespace(
            CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION=6
        ),
        CUlaunchConfig=lambda: SimpleNamespace(),
        cuLaunchKernelEx=cuLaunchKernelEx,
    ),
}
