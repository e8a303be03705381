"""The GPU's tuning figures, each with its reason. None has been measured on a card."""

from typing import Final

# Blocks and grids

THREADS: Final = 256
"""In a block: eight warps hide each other's waits, and several blocks fit a multiprocessor."""

MOST_THREADS: Final = 512
"""In a block, where a tile has too few chunks to fill the card."""

SHARED_BYTES: Final = 32 << 10
"""A block's temporaries. Every card gives 48 KiB without being asked."""

SMALL_NEST: Final = 1 << 14
"""Iterations that one block runs in about the time that a launch takes."""

MOST_BLOCKS: Final = 2048
"""Chunks of a tile: over ten for each multiprocessor of the largest cards."""

MOST_GRID_BLOCKS: Final = 1 << 20
"""Beyond this, threads take several elements each."""

MOST_REDUCING_BLOCKS: Final = 1 << 10
"""Fewer for a sum, as each block may end with atomic updates."""

ELEMENTS_PER_THREAD: Final = 16
"""Work on so few stays in one thread's registers."""

# Sums and products

CACHE_BYTES: Final = 512 << 10
"""What the passes may count on being read again from the second cache."""

LARGEST_PARTIAL_BYTES: Final = 64 << 10
"""One chunk's copy of a sum. For more, atomic updates do better."""

ALL_PARTIAL_BYTES: Final = 16 << 20
"""The same for all chunks together."""

LARGEST_GENERATED_PRODUCT: Final = 1 << 22
"""Multiplications that take about as long as calling cuBLAS."""

CUMULATIVE_RUN: Final = 64
"""Elements of a running total that one thread accumulates by itself."""

ENOUGH_ROWS: Final = 1 << 14
"""With a thread for each of so many rows, a running total fills the card as it is."""
