"""The addresses of BLAS and LAPACK routines, from SciPy."""

import functools

import numpy as np

from funcarr.backends.cpu.runtime.python_api import capsule_contents


@functools.cache
def routine(name: str) -> int:
    from scipy.linalg import cython_blas, cython_lapack  # slow to import

    signature, location = capsule_contents(
        (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name]
    )
    if b"int *" not in signature or b"_int *" in signature:
        raise RuntimeError(
            f"funcarr needs a SciPy whose {name} takes 32-bit integers: {signature!r}"
        )
    return location


def as_bytes(argument: str | np.generic) -> bytes:
    """A letter or a NumPy scalar. Fortran takes everything by reference."""
    return argument.encode() if isinstance(argument, str) else argument.tobytes()
