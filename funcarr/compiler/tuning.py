"""The tuning figures of the passes that every target shares, each with its reason.

They change how quickly a program runs or compiles, and at most the last bits of its sums. Each
target has a table of its own beside its code, and tells the passes the size of its cache.
"""

from typing import Final

# Writing short axes out

SHORT_AXIS: Final = 4
"""Coordinates and quaternions fit. A loop over so few would leave most of a vector empty."""

SHORT_LEADING_AXIS: Final = 3
"""The same for an axis outside a loop, where each copy repeats that whole loop's body."""

MEDIUM_AXIS: Final = 12
"""A last axis up to this long is written out if the axis before it can fill the vectors."""

FILLS_VECTORS: Final = 32
"""The length of an axis whose last, partial vector hardly matters."""

MOST_COPIES: Final = 16
"""Copies of a body: a 4 × 4 matrix. More would no longer fit in the registers."""

SMALL_ARRAY: Final = 8
"""Elements of an array that gets no loop at all."""

# Loops

SMALL_CARRY: Final = 64
"""Elements of a carry that its loop keeps for itself, so that it can stay in registers."""

LIGHT_LOOP_BODY: Final = 6
"""Operations in a step that waits for memory and not for arithmetic."""

STEPS_TOGETHER: Final = 4
"""How many such steps one pass over memory does."""

SMALLEST_ALTERNATED: Final = 256
"""Elements of a carry whose copy costs more than choosing between two addresses."""

# Joining pieces

MOST_SELECTED_PIECES: Final = 4
"""Each element tests every piece, so more are better written one by one."""

MOST_OVERLAPPING_PIECES: Final = 12
"""The same for a stencil's shifted copies, which would each take a whole pass."""

SMALLEST_WRITTEN_JOIN: Final = 1 << 14
"""Elements of a stored join that repay a nest for each piece, which then needs no masks."""

SMALLEST_UPDATED_IN_PLACE: Final = 512
"""Elements of an array whose window is written alone. Fewer are better fused with their uses."""

SMALLEST_INTERLEAVED: Final = 256
"""Elements of an array with strided pieces that repay a nest for each edge that is left over."""

EDGES_IN_ARRAY: Final = 32
"""A slice this many times smaller than a join, such as a halo, is no reason to store the join."""

# Products

TRANSPOSING_TERMS: Final = 16
"""The terms of a product that take as long as copying one element into another order."""

SMALLEST_TURNED_PRODUCT: Final = 1 << 20
"""Terms. A smaller product keeps its usual layout, so that it fuses with its neighbours."""

# Scatters

FEWEST_NARROWED_INDICES: Final = 256
"""Indices of a gather or a scatter in a loop that repay clamping them before it."""

POINT_WORK: Final = 16
"""What finding a point's place costs, in elements written. Sorting it costs twice that."""

SMALLEST_SHARED_SCATTER: Final = 1 << 17
"""The work, in those terms, that repays two jobs."""

SORTED_RUNS: Final = 32
"""Runs of points that are sorted apart, so that the sorting is shared out too."""

# LAPACK

LIBRARY_CHUNK_WORK: Final = 50_000
"""Instructions of LAPACK calls that repay a thread."""

MOST_LIBRARY_CHUNKS: Final = 32
"""Each needs scratch space and a call of its own."""

MOST_SOLVE_PARTS: Final = 8
"""Parts that a solve's columns are shared out in. Each reads the whole matrix."""

USUAL_SOLVE_COLUMNS: Final = 128
"""Columns in a part, at which BLAS is near its peak."""

FEWEST_SOLVE_COLUMNS: Final = 32
"""Columns in a part below which a second thread gains nothing."""

LIBRARY_CALL_WORK: Final = 500
"""Instructions that a routine spends before it starts."""

# Tiles and memory

LOST_SPAN: Final = 1.15
"""How much longer statements may take on many cores for sharing a tile, and with it the cache."""

LOST_SPAN_FOR_MEMORY: Final = 2.1
"""The same if they would otherwise wait for memory, which more cores make no quicker."""

LONGEST_HUGE_ROW: Final = 1 << 18
"""Elements of a huge array that its tile leaves undivided. A block holds some dozens of rows."""

LIGHT_FORMULA: Final = 12
"""Instructions that cost less than a load from a large array, if they need only small ones."""

SHORTEST_MASKED_AXIS: Final = 512
"""Along a shorter one, a mask hides too few whole blocks to repay looking for them."""

SHORTEST_SKIPPED_BLOCK: Final = 128
"""A product that adds up fewer terms at one go spends its time on loading and storing sums."""

MOST_TILED_NESTS: Final = 64
"""A longer chain gains nothing more from the cache, and each merge takes time for every nest."""

MOST_CUTS: Final = 4
"""Ways to divide a group that are kept while it grows. Merging tries every pair."""

LARGEST_REPEATED_NEST: Final = 64
"""Iterations of a nest that each block may as well run for itself."""

LARGEST_ON_STACK: Final = 64
"""Elements of a buffer that LLVM is asked to keep in registers."""

CACHE_LINE: Final = 64
"""Bytes. Buffers start on one, so that threads never share it."""

ALIASING_BYTES: Final = 2048
"""Rows this far apart fall into the same few sets of the cache, and evict each other."""

# Time to compile

SMALLEST_PROCEDURE: Final = 64
"""Equations of a recurring call that lose little by not fusing with what is around them."""

WRITTEN_OUT_BUDGET: Final = 2000
"""Copies of operations inside loops over arrays. Beyond this, each gets only `SHORT_AXIS`."""

FLAT_BUDGET: Final = 64
"""Copies of elementwise operations on a small shape that no loop carries. More get one vector."""

LONGEST_SEARCH_FOR_WRITE: Final = 64
"""Equations behind a read that are searched for a write. A read with more is taken to need it."""

LONGEST_FUNCTION: Final = 4000
"""Instructions. LLVM takes more than linear time over longer functions."""

MOST_INLINED_IN_NEST: Final = 24
"""Math routines that one nest has copies of. Beyond that they are called."""

MOST_INLINED: Final = 160
"""The same for a whole program."""

MOST_TURNS_WRITTEN_OUT: Final = 64
"""Lanes of a nest's scatters that are written out one by one, and not as a loop."""
