"""The processor's tuning figures, each with its reason. Work is counted in vector instructions."""

from typing import Final

from funcarr.primitives.workers import cache_bytes

# Caches. Blocks are never larger than those that have been measured to help.

FIRST_CACHE: Final = min(cache_bytes(1) or 1 << 30, 32 << 10)
"""Bytes that the temporaries of one block of a tile may take."""

SECOND_CACHE: Final = min(cache_bytes(2) or 1 << 30, 512 << 10)
"""Bytes that a block may read again and again, as a product does its panel."""

PANEL_BYTES: Final = min(cache_bytes(2) or 512 << 10, 1 << 20) // 2
"""Bytes of a product's operand that stay in the second cache while the other streams past."""

# Tiles

ENOUGH_TASKS: Final = 32
"""With fewer, a second axis is divided too, and statements would rather not share a tile."""

USUAL_TASKS: Final = 64
"""In one job. Sixteen cores then end within a few percent of each other."""

MOST_TASKS: Final = 512
"""The same for a server's cores, in a job so long that handing them over costs nothing."""

JOB_WORK: Final = 32_000
"""Some microseconds, against the one or two that it takes to start and end a job."""

TASK_WORK: Final = 4000
"""About a microsecond. Claiming the next task of one's own share takes a fiftieth of that."""

PRODUCT_ROWS: Final = 48
"""How often a block must use each element of a product's operand to hide loading it."""

MOST_PRODUCT_ROWS: Final = 512
"""The same for an operand that each block packs, if there are enough tasks all the same."""

PANEL_COLUMNS: Final = 64
"""The width of that panel. The other operand then needs about two bytes a cycle from memory."""

MOST_VECTORS_IN_PANEL: Final = 8
"""Across it. With 16, doubles on AVX2 take a fifth longer."""

LONGEST_NEAR_ROW: Final = 1023
"""Bytes. The processor fetches ahead down a column of rows this long, and a panel needs no copy."""

STRIP_USES: Final = 128
"""How often a product must use each element of an operand to repay copying it into strips."""

FEWEST_STRIP_BYTES: Final = 32 << 10
"""In the rows that a sum goes down. Fewer stay in the first cache as they are."""

MOST_STRIP_BYTES: Final = 8 << 20
"""A larger copy would leave the last cache, and gain little on the panels that blocks pack."""

MOST_HELD_BYTES: Final = 1 << 20
"""Of one temporary in such a block. Each thread holds several."""

MOST_PASSED_BYTES: Final = 1 << 20
"""What one job can leave to the next in the cores' own caches."""

MOST_PARTIAL_BYTES: Final = 32 << 20
"""All chunks' copies of a sum, which must be cleared and added up again."""

# Nests

PANEL_VECTORS: Final = 4
"""The width of a product's register tile. With six rows it fills 24 of 32 registers."""

STRETCH: Final = 64
"""Terms that a tile adds up at one go, if both its operands are to stay in the first cache."""

LIGHT_BODY: Final = 16
"""A body this short waits for memory or for its own sums, so it gets several copies."""

HEAVY_BODY: Final = 48
"""A body this long is not written again for the last vector, which overlaps or is masked."""

WORTH_TWO_VECTORS: Final = 1 << 15
"""Iterations of a nest that repay compiling its math routines twice over."""

WORTH_AN_INTERIOR: Final = 256
"""Iterations of a nest that get a second body, without the tests for their edges."""

FEWEST_INTERIOR_VECTORS: Final = 4
"""Along a row. The first and the last are edges, and changing loops costs as much as another."""

INTERIOR_COST: Final = 0.85
"""The share of a body's instructions that may be left in that second one."""

ROWS_AHEAD: Final = 8
"""How far ahead a copy of short pieces of rows asks for memory. From 4 to 16 are as good."""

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

COPIES_WORTH_A_CALL: Final = 16
"""So many share one however short they are, outside loops, where fetching code costs more."""

LARGEST_IN_CODE: Final = 16 << 10
"""Bytes of a constant that LLVM is given as text. It would take long to read more."""

SHORTEST_PIECE: Final = 250
"""Lines of IR, or some milliseconds of LLVM's time, that repay a thread and a linker."""

PIECES_PER_THREAD: Final = 2
"""What a thread has had so far is this many pieces long. The threads then end close together."""

WORK_BETWEEN_POLLS: Final = 1e8
"""Ctrl-C is seen within some hundredths of a second."""

LONGEST_UNPOLLED: Final = 1e9
"""A nest that ends within a second needs no code to look for Ctrl-C."""

WORK_WORTH_THE_GIL: Final = 50_000
"""Getting the GIL back can take milliseconds, so shorter calls keep it."""

# Threads

MOST_THREADS: Final = 512
"""As many as a job can have tasks."""

WOKEN_BY_EACH: Final = 4
"""Sleepers that one thread wakes. They wake the next, so 64 are up after three rounds."""

SPINS: Final = 4000
"""About a tenth of a millisecond, which is as long as waking a sleeper can take."""

SPINS_BETWEEN_YIELDS: Final = 256
"""So that a spinning worker holds up no other process for more than microseconds."""

LONGEST_SHORT_JOB: Final = 2_000_000
"""About half a millisecond. A longer job gains from threads on any machine."""
