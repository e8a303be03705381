"""A program as kernels, and the plan by which the host launches them."""

import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from funcarr.backends.cuda import driver
from funcarr.backends.cuda.arrays import GpuArray, Status, inherited, put
from funcarr.backends.cuda.kernels import FIRST_SLOT, Kernels, Launch
from funcarr.backends.cuda.partition import partition
from funcarr.backends.cuda.rewrites import parallel
from funcarr.backends.cuda.target import GpuTarget
from funcarr.backends.cuda.teams import Span
from funcarr.compiler import to_loops
from funcarr.compiler.ir.buffers import Buffer, Place
from funcarr.compiler.ir.loops import Branch, Call, Evaluation, Loop, Statement, Tile
from funcarr.compiler.passes.memory import plan_memory
from funcarr.compiler.passes.simplify import simplify
from funcarr.core.array import Array
from funcarr.core.devices import Device
from funcarr.core.program import Program
from funcarr.scalar.affine import Counter

_LARGEST_GRAPH = 20_000  # launches


@dataclass
class _Run:
    """The memory of one call, and where the host's loops have got to."""

    arguments: list[driver.Memory]
    arena: driver.Memory
    status: Status | None
    frame: list[int]
    counters: dict[Counter, int] = field(default_factory=dict)


def _launch_count(statement: Statement) -> float:
    """Infinite if the host has to look at a value, or call a library, on the way."""
    if isinstance(statement, Tile):
        return 1
    if not (isinstance(statement, Loop) and isinstance(statement.control, Counter)):
        return float("inf")
    before, body, after = (sum(map(_launch_count, block)) for block in statement.blocks)
    return before + statement.trips * body + after


class GpuExecutable:
    """A program on one GPU. A call launches its work and returns, without waiting for it."""

    def __init__(self, program: Program, device: Device) -> None:
        self._device, self._driver = device, driver.driver(device.id)
        self._output_types = program.output_types
        # Simplifying makes scatters of its own, so it comes first.
        statements = to_loops(parallel(simplify(program)), GpuTarget())
        spans = partition(statements)
        self._kernels = Kernels(plan_memory(statements))
        self._launches: dict[Tile, Launch] = {}
        self._emit(statements, spans, ())
        if self._launches:
            self._kernel_named = functools.cache(self._driver.load(str(self._kernels.module)))
        slots = len(program.inputs) + len(program.outputs)
        self._frame = self._driver.allocate(8 * (FIRST_SLOT + slots))
        self._constants: dict[Buffer, driver.Memory] = {}
        self._lock = threading.RLock()  # calls share the frame
        self._uploaded: list[int] = []
        runs = groupby(statements, lambda s: _launch_count(s) <= _LARGEST_GRAPH)
        self._steps = [self._step(list(run), is_fixed) for is_fixed, run in runs]

    def _emit(
        self,
        statements: Sequence[Statement],
        spans: dict[Tile, Span],
        counters: tuple[Counter, ...],
    ) -> None:
        """A kernel for each tile. `counters` are those of the host's loops around it."""
        for statement in statements:
            if isinstance(statement, Tile):
                self._launches[statement] = self._kernels.add(statement, spans[statement], counters)
            elif isinstance(statement, Loop) and isinstance(statement.control, Counter):
                self._emit(statement.before, spans, counters)
                self._emit(statement.body, spans, (*counters, statement.control))
                self._emit(statement.after, spans, counters)
            else:
                for block in statement.blocks:
                    self._emit(block, spans, counters)

    def _step(self, statements: list[Statement], is_fixed: bool) -> Callable[[_Run], None]:
        """Launches that never vary are replayed as a graph, from the second call on."""
        directly = functools.partial(self._run, statements)
        if not is_fixed or sum(map(_launch_count, statements)) < 2:
            return directly
        calls, graph = 0, None

        def replay(run: _Run) -> None:
            nonlocal calls, graph
            calls += 1
            if calls == 1:
                return directly(run)
            graph = graph or self._driver.record(lambda: directly(run))
            graph()

        return replay

    def __call__(self, arguments: Sequence[Array], /) -> list[Array]:
        gpu, failures = self._driver, self._kernels.failures
        inputs = [put(x, self._device) for x in arguments]
        outputs = [gpu.allocate(type.nbytes) for type in self._output_types]
        status = Status(self._device, failures) if failures else None
        arena = gpu.allocate(self._kernels.arena_bytes)
        memories = [x.memory for x in inputs] + outputs
        frame = [gpu.address(status.memory) if status else 0, *map(gpu.address, [arena, *memories])]
        run = _Run(memories, arena, status, frame)
        with self._lock:
            self._upload_frame(run)
            for step in self._steps:
                step(run)
        statuses = inherited(inputs) + ([status] if status else [])
        return [
            GpuArray(self._device, memory, type, statuses)
            for memory, type in zip(outputs, self._output_types)
        ]

    def _upload_frame(self, run: _Run) -> None:
        if run.frame != self._uploaded:
            self._uploaded = []  # in case the write fails half-way
            self._driver.write(self._frame, np.array(run.frame, np.uint64))
            self._uploaded = run.frame

    def overwritable(self, x: Array, is_alone: bool) -> Array:
        return x  # results always get new memory

    def resident(self, constants: Sequence[Array], /) -> list[Array]:
        return [put(x, self._device) for x in constants]

    def shortcut(
        self, args: object, kwargs: object, constants: Sequence[Array], result: object
    ) -> None:
        return None

    def _run(self, statements: Sequence[Statement], run: _Run) -> None:
        for statement in statements:
            if isinstance(statement, Tile):
                name, blocks, threads, counters = self._launches[statement]
                arguments = [self._driver.address(self._frame)]
                arguments += (run.counters[counter] for counter in counters)
                self._kernel_named(name)(blocks, threads, arguments)
            elif isinstance(statement, Loop):
                self._loop(statement, run)
            elif isinstance(statement, Branch):
                self._run(statement.blocks[self._read(statement.index, run)], run)
            else:
                assert isinstance(statement, Call) and isinstance(statement.callee, Evaluation)
                located = [self._locate(x.buffer, run) for x in statement.arguments]
                count = len(located) - len(statement.written)
                self._driver.evaluate(*statement.callee, located[:count], located[count:])
                self._upload_frame(run)  # a callback may have called this very program

    def _loop(self, loop: Loop, run: _Run) -> None:
        self._run(loop.before, run)
        if isinstance(loop.control, Counter):
            for step in range(loop.trips):
                run.counters[loop.control] = step
                self._run(loop.body, run)
        else:
            while self._read(loop.control, run) and not (run.status and run.status.failure()):
                self._run(loop.body, run)
        self._run(loop.after, run)

    def _read(self, buffer: Buffer, run: _Run) -> int:
        memory, offset, type = self._locate(buffer, run)
        return int(self._driver.read(memory, type, offset))

    def _locate(self, buffer: Buffer, run: _Run) -> driver.Located:
        if buffer.place is Place.CONSTANT:
            if buffer not in self._constants:
                assert buffer.data is not None
                self._constants[buffer] = put(Array(buffer.data, buffer.type), self._device).memory
            return self._constants[buffer], 0, buffer.type
        if buffer.place is Place.ARGUMENT:
            return run.arguments[buffer.slot], 0, buffer.type
        return run.arena, buffer.offset, buffer.type
