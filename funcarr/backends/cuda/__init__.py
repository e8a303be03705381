"""The NVIDIA back end: kernels from the same compiler as the CPU's, launched through CuPy."""

from funcarr.backends.cuda.executable import GpuExecutable

compile = GpuExecutable
