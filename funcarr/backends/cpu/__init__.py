"""The native CPU back end: a whole program, loops included, becomes one call of generated code."""

from funcarr.backends.cpu.executable import CpuExecutable

compile = CpuExecutable
