"""The processor's tuning figures, each with its reason. Work is counted in vector instructions."""

from typing import Final

from funcarr.primitives.workers import cache_bytes

# Caches. Blocks are never larger than those that have been measured to help.

FIRST_CACHE: Final = min(cache_bytes(1) or 1 << 30, 32 << 10)
"""Bytes that the temporaries of one block of a tile may take."""

SECOND_CACHE: Final = min(cache_bytes(2) or 1 << 30, 512 << 10)
"""Bytes that a block may read again and again, as a product does its panel."""

# Tiles

MOST_CHUNKS: Final = 64
"""A job has one bit for each."""

CHUNK_WORK: Final = 16_000
"""A few microseconds, against the one that it takes to hand a chunk over."""

PRODUCT_ROWS: Final = 48
"""How often a block must use each element of a product's operand to hide loading it."""

MOST_PARTIAL_BYTES: Final = 8 << 20
"""All chunks' copies of a sum, which must be cleared and added up again."""

# Nests

PANEL_VECTORS: Final = 4
"""The width of a product's register tile. With six rows it fills 24 of 32 registers."""

LIGHT_BODY: Final = 16
"""A body this short waits for memory or for its own sums, so it gets several copies."""

HEAVY_BODY: Final = 48
"""A body this long is masked throughout, and not written again for the last vector."""

SMALLEST_SQUARE: Final = 4
"""The side of a block that is transposed in registers. Smaller ones are gathered."""

LARGEST_SQUARE: Final = 16
"""Larger ones would not fit in the registers."""

MOST_SQUARES: Final = 4
"""Transposed loads in one nest. Each is many shuffles to compile."""

WORTH_SQUARES: Final = 1 << 15
"""Iterations of a nest that repay compiling those shuffles."""

# Functions

WORK_WORTH_A_CALL: Final = 250
"""Equal nests share one function if calling it costs only a few percent."""

LARGEST_IN_CODE: Final = 16 << 10
"""Bytes of a constant that LLVM is given as text. It would take long to read more."""

WORK_BETWEEN_POLLS: Final = 1e8
"""Ctrl-C is seen within some hundredths of a second."""

LONGEST_UNPOLLED: Final = 1e9
"""A nest that ends within a second needs no code to look for Ctrl-C."""

WORK_WORTH_THE_GIL: Final = 50_000
"""Getting the GIL back can take milliseconds, so shorter calls keep it."""

# Threads

SPINS: Final = 4000
"""About a tenth of a millisecond, which is as long as waking a sleeper can take."""

SPINS_BETWEEN_YIELDS: Final = 256
"""So that a spinning worker holds up no other process for more than microseconds."""

LONGEST_SHORT_JOB: Final = 2_000_000
"""About half a millisecond. A longer job gains from threads on any machine."""
