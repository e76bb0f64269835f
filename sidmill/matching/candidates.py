"""Find each listing's nearest titles at a cost that is linear in the number of listings."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sidmill.matching.arrays import Array, rank_in_group, spans, starts_run
from sidmill.matching.terms import HASH_SPACE, TermCounts, Terms, hash_terms, row_dots

MAX_BLOCKS = 10
WINDOW = 40
# A listing joins no further block once its rarer blocks promise this many comparisons.
_COMPARISONS = 300
_MIN_COSINE = 0.1
# Cosines are rounded to this many steps, so that the last bits of a sum decide no tie.
COSINE_STEPS = 10_000
# A term with more listings than this is cut into several blocks, so that each fits a task's memory.
_MAX_BLOCK = 20_000


def block_keys(listings: pa.Table, counts: TermCounts, *, is_increment: bool) -> tuple[Array, Array]:
    """Return (row, key) for each block that a listing joins. A listing joins by its rarest terms, rarest first."""
    pieces = Terms(listings["terms"]).pieces
    rows = np.repeat(np.arange(len(listings)), np.diff(pieces.indptr))
    count = counts.count(pieces.indices).astype(np.int64)
    order = np.lexsort((pieces.indices, count, rows))
    rows, keys, count = rows[order], pieces.indices[order], count[order]
    is_shared = count > 1
    first = np.arange(len(rows)) - rank_in_group(rows)
    cost = np.minimum(count - 1, 2 * WINDOW)
    spent = np.cumsum(cost) - cost
    joined: Array = np.cumsum(is_shared) - is_shared
    fits = (spent - spent[first] < _COMPARISONS) & (joined - joined[first] < MAX_BLOCKS)
    # A term that the full run saw once or never may be in a newer listing too.
    fits &= is_shared | is_increment
    part = hash_terms(listings["terms"].to_pylist())[rows] % (count // _MAX_BLOCK + 1)
    return rows[fits], (keys + part * HASH_SPACE)[fits]


def nearest_in_blocks(
    listings: pa.Table, rows: Array, keys: Array, counts: TermCounts, limit: int
) -> tuple[Array, Array, Array]:
    """Return (row, neighbour's row, cosine in steps) for each listing's `limit` nearest in the given blocks.

    A block is sorted by title, and a listing meets the `WINDOW` listings on either side. Pairs in
    which neither listing `is_new` are left out. Ties go to the lower `listing_id`.
    """
    size = len(listings)
    vectors = counts.unit_vectors(Terms(listings["terms"]).emphasis)
    by_title = pc.sort_indices(listings, [("terms", "ascending"), ("listing_id", "ascending")])
    order = np.lexsort((np.argsort(by_title.to_numpy())[rows], keys))
    rows, keys = rows[order], keys[order]
    reach = np.minimum(rank_in_group(keys), WINDOW)
    member, earlier = spans(np.arange(len(rows)) - reach, reach)
    a, b = rows[member], rows[earlier]
    is_new = listings["is_new"].to_numpy()
    pairs = (np.minimum(a, b) * size + np.maximum(a, b))[is_new[a] | is_new[b]]
    pairs.sort()
    a, b = np.divmod(pairs[starts_run(pairs)], size)
    steps = np.rint(row_dots(vectors, a, vectors, b) * COSINE_STEPS).astype(int)
    near = steps >= _MIN_COSINE * COSINE_STEPS
    a, b, steps = np.r_[a[near], b[near]], np.r_[b[near], a[near]], np.tile(steps[near], 2)
    by_id = np.argsort(listings["listing_id"].to_numpy())
    a, b, steps, _ = nearest_of_each(a, np.argsort(by_id)[b], steps, size, limit)
    return a, by_id[b], steps


def nearest_of_each(a: Array, b: Array, steps: Array, size: int, limit: int) -> tuple[Array, Array, Array, Array]:
    """Keep the `limit` distinct pairs with the most cosine `steps` for each `a`, and return (a, b, steps, rank).

    Ranks start at 0, and ties go to the lower `b`. Every `b` must be less than `size`. Each pair is packed into one
    number, because sorting numbers is several times as fast as sorting an index to them.
    """
    keys = (a.astype(np.int64) * (COSINE_STEPS + 1) + (COSINE_STEPS - steps)) * size + b
    keys.sort()
    keys = keys[starts_run(keys)]
    ranks = rank_in_group(keys // (size * (COSINE_STEPS + 1)))
    rest, b = np.divmod(keys[ranks < limit], size)
    a, distance = np.divmod(rest, COSINE_STEPS + 1)
    return a, b, COSINE_STEPS - distance, ranks[ranks < limit]
