"""LAPACK's routines, called as JAX calls them: in the operand's own precision.

funcarr decomposes small matrices in double precision, where the signs of vectors can come out
differently.
"""

from funcarr.core.array import Array
from funcarr.core.primitive import Primitive
from funcarr.primitives.decompositions import calls
from funcarr.primitives.fortran import Routine
from funcarr.primitives.library import library


def _declared(routine: Routine) -> Primitive[list[Array]]:
    rules = routine.types, routine.evaluate, routine.lower
    return library(f"lapack_{routine.name}", *rules, multiple_results=True, samples=lambda _: [])


gees = _declared(calls.gees)
geev = _declared(calls.geev)
gehrd = _declared(calls.gehrd)
geqp3 = _declared(calls.geqp3)
geqrf = _declared(calls.geqrf)
orgqr = _declared(calls.orgqr)
ormqr = _declared(calls.ormqr)
svd = _declared(calls.svd)
syevd = _declared(calls.syevd)
sytrd = _declared(calls.sytrd)
