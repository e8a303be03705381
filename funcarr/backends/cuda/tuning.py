"""The GPU's tuning figures, each with its reason. They suit an H100.

Work is counted in instructions of one thread. A multiprocessor does about 100,000 in a microsecond.
"""

from typing import Final

# The card

MULTIPROCESSORS: Final = 132
"""Of a large card. A smaller one only takes more turns."""

BUSY_THREADS: Final = 1024 * MULTIPROCESSORS
"""Enough to hide the wait for memory."""

LAUNCH_WORK: Final = 150_000
"""What a multiprocessor could have done between one kernel of a graph and the next."""

HOST_WORK: Final = 2_000_000
"""The same for the host's reading a value, or launching a loop's kernels one by one."""

LARGEST_GRAPH: Final = 20_000
"""Launches. Recording takes some microseconds for each."""

# Blocks and grids

THREADS: Final = 256
"""In a block: eight warps hide each other's waits, and several blocks fit a multiprocessor."""

MOST_THREADS: Final = 512
"""In a block that has a multiprocessor to itself. More would leave each too few registers."""

RESIDENT_THREADS: Final = 512
"""What a multiprocessor must hold at once, which caps each thread at 128 registers."""

SUM_BYTES: Final = 256
"""Half of those registers, which the sums of all a thread's lanes may take."""

ELEMENTS_IN_TILE: Final = 8
"""For each thread of a tile with many chunks. Fewer threads spend less on each sum and barrier."""

SHARED_BYTES: Final = 32 << 10
"""A block's temporaries. Every card gives 48 KiB without being asked."""

EXCHANGE_BYTES: Final = 8 << 10
"""Shared memory through which warps add up their parts of sums."""

SMALL_WORK: Final = 100_000
"""A nest that one block runs in less time than a launch takes."""

BARRIER_WORK: Final = 30_000
"""What a block waits for memory and its slowest warp, in a nest however small."""

MOST_BLOCKS: Final = 1 << 13
"""Chunks of a tile: several turns of the card, so that the last is a small part."""

MOST_GRID_BLOCKS: Final = 1 << 20
"""Beyond this, threads take more elements each."""

MOST_REDUCING_BLOCKS: Final = 8 * MULTIPROCESSORS
"""Fewer for a sum, as each block ends with atomic updates or has a copy of it."""

ELEMENTS_PER_THREAD: Final = 16
"""Work on so few stays in one thread's registers."""

WRITTEN_OUT: Final = 512
"""Instructions of the iterations that a thread does together, with all their loads first."""

HOISTED_BYTES: Final = 1 << 20
"""A result that may be made long before it is needed, to share an earlier launch."""

LIGHT_COMPANION: Final = 100
"""Instructions by which a part may be longer than one that fills the card, and share its kernel."""

# Sums and products

CACHE_BYTES: Final = 512 << 10
"""What the passes may count on being read again from the second cache."""

LEAST_SPLIT_WORK: Final = 160
"""What each thread keeps of a sum that is spread over more blocks."""

FREE_PARTIAL_BYTES: Final = 512 << 10
"""All chunks' copies of a sum. More must be small beside what the tile reads anyway."""

LIGHT_PRODUCT: Final = 1 << 22
"""Terms that threads fetch for themselves in about the time of a launch."""

LIGHT_REUSE: Final = 16
"""A product that uses its largest array's elements no more often waits for memory in any case."""

SHORTEST_SHARED_SUM: Final = 32
"""Terms of a product that one thread adds up in order, wherever the product runs."""

NARROWEST_SHARED_PRODUCT: Final = 8
"""Rows and columns. With fewer, most of a block's part of the result would be padding."""

OWN_PARTS: Final = (8, 4), (4, 8), (4, 4), (4, 2), (2, 4), (2, 2), (1, 1)
"""The rows and columns of sums that a thread may hold."""

OWN_BYTES: Final = 128
"""Of those sums. More would leave too few registers for two blocks on a multiprocessor."""

PANEL_BYTES: Final = 18 << 10
"""Both factors' terms for one step. Shared memory holds two steps."""

SPLITS: Final = 1, 2, 3, 4, 6, 8, 12, 16, 22, 33, 44, 66, 88, 132, 264
"""The numbers of blocks that may share a product's sums."""

MOST_ADDED_COPIES: Final = 16
"""Shares of a sum that one thread adds up, in a nest that fuses with those after it."""

FETCH_CYCLES: Final = 600
"""The wait for a panel."""

LAUNCH_CYCLES: Final = 3000
"""A further kernel that adds up the shares."""

LIBRARY_PRODUCT: Final = {2: 1 << 24, 4: 1 << 29, 8: 1 << 27}
"""Terms from which cuBLAS is quicker, by the bytes that its tensor cores would take of each."""

CUMULATIVE_RUN: Final = 64
"""Elements of a running total that one thread accumulates by itself."""

SHORT_RUN: Final = 8
"""The same where they are adjacent in memory, and so fill a sector of the cache."""

ENOUGH_ROWS: Final = 1 << 14
"""With a thread for each of so many rows, a running total fills the card as it is."""

# Memory

SLAB_BYTES: Final = 16 << 20
"""The part of a huge temporary that is made at one go. Two of them stay in the second cache."""

LARGEST_SPARE: Final = 256 << 10
"""Bytes of a result that its program keeps for the next call, as allocating would show."""

LARGEST_RECORDED_OPERANDS: Final = 64 << 20
"""Bytes. A graph keeps a library call's temporaries, and a larger call hides its own launch."""
