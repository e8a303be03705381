"""This process among those that `mpiexec` started, and waiting for its effects."""

from funcarr.core.devices import Device
from funcarr.core.errors import error
from funcarr.lax.placement import devices


def process_count(backend: str | None = None) -> int:
    """How many processes run this script, on any back end: `funcarr.distributed.size()`."""
    from funcarr import distributed  # importing it joins the other ranks

    return distributed.size()


def process_index(backend: str | None = None) -> int:
    """This process's number, on any back end: `funcarr.distributed.rank()`."""
    from funcarr import distributed

    return distributed.rank()


_own_index = process_index


def local_devices(backend: str | None = None, *, process_index: int | None = None) -> list[Device]:
    """This process's `devices`. It cannot see those of another."""
    if process_index is not None and process_index != (own := _own_index()):
        raise error(ValueError, f"process {own} cannot see the devices of process {process_index}")
    return devices(backend)


def effects_barrier() -> None:
    """Return once earlier callbacks have run. That is at once, as each call waits for its own."""
