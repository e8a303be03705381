"""A jitted function, traced for one signature."""

from collections.abc import Callable, Hashable, Sequence
from itertools import count
from typing import NamedTuple

from funcarr import pytree
from funcarr.core.array import Array, common_device
from funcarr.core.backend import Executable, Shortcut, Slot, Static
from funcarr.core.devices import CPU, Device
from funcarr.core.errors import error
from funcarr.core.modes import IN_32_BITS, state
from funcarr.core.types import ArrayType
from funcarr.eager.precision import NARROWER
from funcarr.pytree import PyTree
from funcarr.pytree.exact_keys import keeps_its_key
from funcarr.transforms.arguments import Call
from funcarr.transforms.donation import InPlace
from funcarr.transforms.executables import Executables
from funcarr.transforms.prune import prune
from funcarr.transforms.record import record
from funcarr.transforms.scope import questions


class Signature(NamedTuple):
    """What a function was traced for. `structure` is that of `(args, kwargs)`."""

    structure: pytree.PyTreeDef
    structure_key: Hashable
    types: Sequence[ArrayType]
    weak: Sequence[bool]
    static: dict[int | str, object]


class Specialization:
    """A function traced for one signature."""

    def __init__(self, fun: Callable[..., PyTree], call: Call, backend: str | None) -> None:
        def flat(*tracers: Array) -> PyTree:
            args, kwargs = call.with_leaves(tracers)
            return fun(*args, **kwargs)

        asked = questions.count
        program, self.captured, self.structure, _, trace = record(
            "jit", flat, call.types, call.weak, is_kept=True
        )
        # A deeper derivative traces it again, so that custom rules see the state of their own line.
        self.order = trace.scope.order if questions.count != asked else None
        self.program, self.backend = prune(program), backend
        self.signature = Signature(call.structure, call.key[0], call.types, call.weak, call.static)
        self._in_place = InPlace(self.program, call.donated) if call.donated else None
        self.executables = (
            self._in_place.executables if self._in_place else Executables(self.program)
        )
        self._constants: dict[Device, list[Array]] = {}
        self._shortcuts: dict[Executable, Shortcut | None] = {}
        slots = map(Slot, count(), call.types, call.weak)
        is_simple = pytree.is_plain(call.structure) and keeps_its_key(tuple(call.static.values()))
        # A shortcut would take NumPy's 64 bits for an `Array`'s, which alone are kept.
        is_simple &= not state.options & IN_32_BITS or all(
            t.dtype not in NARROWER for t in call.types
        )
        self._pattern = call.with_leaves(slots, Static) if is_simple else None

    def place(self, arrays: list[Array]) -> tuple[str, Device]:
        """The back end and the device that these arguments call for."""
        device = common_device(arrays + self.captured)
        if self.backend == "gpu" and device == CPU:
            device = Device("gpu", 0)
        if device != CPU and self.backend in ("cpu", "numpy"):
            raise error(
                ValueError, f"`jit` has backend={self.backend!r}, but its arrays are on {device}"
            )
        return self.backend or device.platform, device

    def run(self, arrays: list[Array]) -> tuple[PyTree, Shortcut | None]:
        """The result, and a quicker way to make the same call again if there is one."""
        backend, device = self.place(arrays)
        if self._in_place:
            outputs = self._in_place.run(backend, device, arrays + self.captured)
            return self.structure.unflatten(outputs), None
        executable = self.executables[backend, device]
        if device not in self._constants:
            self._constants[device] = executable.resident(self.captured)
        result = self.structure.unflatten(executable(arrays + self._constants[device]))
        if executable not in self._shortcuts:
            self._shortcuts[executable] = self._shortcut(executable, self._constants[device])
        return result, self._shortcuts[executable]

    def _shortcut(self, executable: Executable, constants: list[Array]) -> Shortcut | None:
        if self._pattern is None or not pytree.is_plain(self.structure):
            return None
        result = self.structure.unflatten(map(Slot, count(), self.program.output_types))
        return executable.shortcut(*self._pattern, constants, result)
