"""Giving the memory of donated arguments to the results."""

import copy
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from funcarr.core.array import Array
from funcarr.core.devices import Device
from funcarr.core.program import Program
from funcarr.core.types import ArrayType
from funcarr.transforms.executables import Executables

_SMALLEST_REUSED = 16 << 10  # below this, a new array costs less than checking an old one


def overwritten(program: Program, donated: Sequence[int]) -> tuple[tuple[int, int], ...]:
    """Donated inputs, each with an output of its type that takes it over, paired in order."""
    free: defaultdict[ArrayType, list[int]] = defaultdict(list)
    for k in donated:
        free[program.types[program.inputs[k]]].append(k)
    outputs = enumerate(program.output_types)
    return tuple(
        (free[t].pop(0), k) for k, t in outputs if free[t] and t.nbytes >= _SMALLEST_REUSED
    )


class InPlace:
    """A program whose outputs overwrite donated inputs."""

    def __init__(self, program: Program, donated: Sequence[int]) -> None:
        pairs = overwritten(program, donated)
        self._donated = donated
        self.executables = Executables(replace(program, overwrites=pairs))
        self._overwritten = [k for k, _ in pairs]

    def run(self, backend: str, device: Device, arguments: Sequence[Array]) -> list[Array]:
        executable, given = self.executables[backend, device], list(arguments)
        counts = Counter(map(id, arguments))
        for k in self._overwritten:
            given[k] = executable.overwritable(given[k], is_alone=counts[id(given[k])] == 1)
        for k in self._overwritten:
            if given[k] is arguments[k]:  # after an error or Ctrl-C it may be half overwritten
                given[k] = copy.copy(given[k])
                arguments[k].delete()
        outputs = executable(given)
        for k in self._donated:
            arguments[k].delete()
        return outputs
