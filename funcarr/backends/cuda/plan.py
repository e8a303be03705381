"""What the host does in a call: launching kernels, calling libraries, and replaying both."""

import functools
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TypeAlias, cast

from funcarr.backends.cuda import blas, driver, library, tuning
from funcarr.backends.cuda.arrays import Status, put
from funcarr.backends.cuda.compilation import Compiled
from funcarr.backends.cuda.kernels import ARENA, FIRST_SLOT, Launch
from funcarr.compiler.ir.buffers import Buffer, Place
from funcarr.compiler.ir.loops import Branch, Call, Evaluation, Loop, Nest, Statement, Tile
from funcarr.core.array import Array
from funcarr.core.devices import Device
from funcarr.core.keys import BoundedCache
from funcarr.core.program import Program
from funcarr.scalar.affine import Affine, Counter

_GRAPHS_KEPT = 8
_NEVER = float("inf")
_BY_LIBRARIES = blas.ROUTINES | library.ROUTINES


class Run(NamedTuple):
    """One call: its arena and then its slots, its status, and the counters of the host's loops."""

    memories: list[driver.Memory]
    status: Status | None
    counters: dict[Counter, int]


Step: TypeAlias = Callable[[Run], None]


def _in_turn(steps: Sequence[Step]) -> Step:
    def run_all(run: Run) -> None:
        for step in steps:
            step(run)

    return steps[0] if len(steps) == 1 else run_all


def _position(buffer: Buffer) -> int:
    """Which of a run's memories holds a buffer that is no constant."""
    return FIRST_SLOT - ARENA + buffer.slot if buffer.place is Place.ARGUMENT else 0


class Plan:
    """A program's kernels on one GPU, with their frame. One thread at a time may run it."""

    def __init__(self, program: Program, device: Device) -> None:
        self._device, self._driver = device, driver.driver(device.id)
        compiled = Compiled(program, self._driver.overlaps)
        self._launches, self._gemms, kernels = compiled.launches, compiled.gemms, compiled.kernels
        self.failures, self.arena_bytes = kernels.failures, kernels.arena_bytes
        if self._launches:
            self._kernel_named = functools.cache(self._driver.load(str(kernels.module)))
        slots = len(program.inputs) + len(program.outputs)
        self._frame = self._driver.allocate(8 * (FIRST_SLOT + slots))
        self._alarm = self._driver.alarm.ctypes.data
        self._constants: dict[Buffer, driver.Memory] = {}
        self._uploaded: list[int] = []
        self._main = self._replaying(compiled.statements, with_libraries=True)

    def run(self, run: Run) -> None:
        self._upload_frame(run)
        self._main(run)

    def _upload_frame(self, run: Run) -> None:
        status = run.status.memory.pointer.ptr if run.status else 0
        frame = [status, self._alarm, *[memory.pointer.ptr for memory in run.memories]]
        if frame != self._uploaded:
            self._uploaded = []  # in case the write fails half-way
            self._driver.write_words(self._frame, frame)
            self._uploaded = frame

    # Graphs

    def _launch_count(self, statement: Statement, with_libraries: bool) -> float:
        """Infinite if a graph cannot hold it."""
        if isinstance(statement, Tile):
            return 1
        if isinstance(statement, Loop) and isinstance(statement.control, Counter):
            count = functools.partial(self._launch_count, with_libraries=with_libraries)
            before, body, after = (sum(map(count, block)) for block in statement.blocks)
            return before + statement.trips * body + after
        if not (with_libraries and self._driver.libraries.may_record):
            return _NEVER
        if isinstance(statement, Nest):
            return len(self._gemms[statement].result.starts)
        if isinstance(statement, Call) and isinstance(statement.callee, Evaluation):
            sizes = [x.buffer.nbytes for x in statement.arguments]
            fits = all(sizes) and sum(sizes) <= tuning.LARGEST_RECORDED_OPERANDS
            return 8 if fits and statement.callee.primitive in blas.ROUTINES else _NEVER
        return _NEVER

    def _replaying(self, statements: Sequence[Statement], with_libraries: bool) -> Step:
        """Launches that never vary are replayed as a graph, from their second run on."""
        steps: list[Step] = []
        for is_fixed, group in groupby(
            statements, lambda s: self._launch_count(s, with_libraries) <= tuning.LARGEST_GRAPH
        ):
            if is_fixed:
                steps.append(self._graph(list(group)))
            else:
                inner = functools.partial(self._replaying, with_libraries=with_libraries)
                steps += [self._step(statement, inner) for statement in group]
        return _in_turn(steps)

    def _graph(self, statements: list[Statement]) -> Step:
        """Libraries are given addresses and not the frame, so each set of those has its graph."""
        used = list(_used_by_libraries(statements))
        positions = sorted({_position(b) for b in used if b.place is not Place.CONSTANT})
        directly = self._directly(statements)
        otherwise = self._replaying(statements, with_libraries=False) if used else directly
        graphs = BoundedCache[tuple[int, ...], Step | None](_GRAPHS_KEPT)

        def record(run: Run) -> Step:
            try:
                graph = self._driver.record(lambda: directly(run))
            except Exception:  # NVIDIA does not promise that cuSOLVER can be recorded
                if not used:
                    raise
                return otherwise
            return lambda _: graph()

        def replay(run: Run) -> None:
            key = tuple([run.memories[k].pointer.ptr for k in positions])
            if not (step := graphs.get(key)):
                if key not in graphs:
                    otherwise(run)  # which also loads and allocates what a recording could not
                    graphs.remember(key, None)
                    return
                step = graphs[key] = record(run)
            step(run)

        return replay

    def _directly(self, statements: Sequence[Statement]) -> Step:
        return _in_turn([self._step(statement, self._directly) for statement in statements])

    # Statements

    def _step(self, statement: Statement, inner: Callable[[Sequence[Statement]], Step]) -> Step:
        """`inner` makes the steps of what is inside it."""
        if isinstance(statement, Tile):
            return functools.partial(self._launch, self._launches[statement])
        if isinstance(statement, Nest):
            return functools.partial(self._multiply, statement)
        if isinstance(statement, Call):
            return functools.partial(self._evaluate, statement)
        if isinstance(statement, Branch):
            blocks = list(map(inner, statement.blocks))
            return lambda run: blocks[self._read(statement.index, run)](run)
        if isinstance(statement.control, Counter):  # a graph would keep one value of the counter
            loop = functools.partial(self._count, statement.control, self._directly(statement.body))
        else:
            loop = functools.partial(self._repeat, statement.control, inner(statement.body))
        return _in_turn([inner(statement.before), loop, inner(statement.after)])

    def _launch(self, launch: Launch, run: Run) -> None:
        arguments = [self._frame.pointer.ptr, *[run.counters[x] for x in launch.counters]]
        self._kernel_named(launch.name)(launch.blocks, launch.threads, arguments)

    def _multiply(self, nest: Nest, run: Run) -> None:
        def address(buffer: Buffer, start: Affine) -> int:
            memory, offset, _ = self._locate(buffer, run)
            moved = sum(k * run.counters[cast("Counter", x)] for x, k in start.terms.items())
            return int(memory.pointer.ptr + offset + (start.offset + moved) * buffer.dtype.itemsize)

        gemm = self._gemms[nest]
        stacks = gemm.left, gemm.right, gemm.result
        for starts in zip(*(x.starts for x in stacks)):
            self._driver.multiply(gemm, [address(x.buffer, at) for x, at in zip(stacks, starts)])

    def _evaluate(self, call: Call, run: Run) -> None:
        assert isinstance(call.callee, Evaluation)
        primitive = call.callee.primitive
        # As on a processor, Python never sees what follows from a failed check.
        if primitive not in _BY_LIBRARIES and run.status and (failure := run.status.failure()):
            if primitive.has_effect:  # which must not be dropped in silence
                raise failure
            return
        located = [self._locate(x.buffer, run) for x in call.arguments]
        count = len(located) - len(call.written)
        self._driver.evaluate(*call.callee, located[:count], located[count:])
        self._upload_frame(run)  # a callback may have called this very program

    def _count(self, counter: Counter, body: Step, run: Run) -> None:
        for step in range(counter.extent):
            run.counters[counter] = step
            body(run)

    def _repeat(self, flag: Buffer, body: Step, run: Run) -> None:
        while self._read(flag, run) and not (run.status and run.status.failure()):
            body(run)

    def _read(self, buffer: Buffer, run: Run) -> int:
        memory, offset, type = self._locate(buffer, run)
        return int(self._driver.read(memory, type, offset))

    def _locate(self, buffer: Buffer, run: Run) -> driver.Located:
        if buffer.place is not Place.CONSTANT:
            offset = buffer.offset if buffer.place is Place.SHARED else 0
            return run.memories[_position(buffer)], offset, buffer.type
        if buffer not in self._constants:
            assert buffer.data is not None
            self._constants[buffer] = put(Array(buffer.data, buffer.type), self._device).memory
        return self._constants[buffer], 0, buffer.type


def _used_by_libraries(statements: Sequence[Statement]) -> Iterator[Buffer]:
    for statement in statements:
        if isinstance(statement, Nest | Call):
            yield from (buffer for buffers in statement.uses for buffer in buffers)
        elif not isinstance(statement, Tile):
            for block in statement.blocks:
                yield from _used_by_libraries(block)
