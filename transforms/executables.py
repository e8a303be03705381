"""Compiling a program on first use."""

from funcarr.core.backend import Executable, find_backend
from funcarr.core.devices import Device
from funcarr.core.program import Program
from funcarr.transforms.collector import collector_paused


class Executables(dict[tuple[str, Device], Executable]):
    """One program, compiled on first use for each back end and device."""

    def __init__(self, program: Program) -> None:
        self.program = program

    def __missing__(self, key: tuple[str, Device]) -> Executable:
        with collector_paused():
            return self.setdefault(key, find_backend(key[0]).compile(self.program, key[1]))
