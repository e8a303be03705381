"""One script on many processes or machines, started by `mpiexec`. Without it there is one rank."""

from funcarr.distributed.collectives import all_gather, broadcast, pmean, psum
from funcarr.distributed.world import join_if_launched, rank, size

__all__ = ["all_gather", "broadcast", "pmean", "psum", "rank", "size"]

join_if_launched()
