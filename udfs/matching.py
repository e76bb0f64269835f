"""The matcher's steps over Arrow. A step that takes a table gets a shard, whose bounds never change its result."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sidmill.matching.candidates import block_keys, nearest_in_blocks
from sidmill.matching.components import lowest_connected
from sidmill.matching.context import FLOOR
from sidmill.matching.linkage import cluster_offers
from sidmill.matching.offers import read_offers
from sidmill.matching.partition import Offer
from sidmill.matching.scoring import Model, compared, scores
from sidmill.matching.terms import TermCounts, count_terms

Batches = Iterable[pa.RecordBatch]

COUNTS_DDL = "slot bigint, listings bigint"
BLOCKS_DDL = "block bigint, listing_id bigint, terms string, is_new boolean"
NEAREST_DDL = "listing_id bigint, other_id bigint, cosine double"
COMPARED_DDL = (
    "listing_id bigint, other_id bigint, likeness double, same_seller boolean, seller bigint, other_seller bigint"
)
SCORED_DDL = f"{COMPARED_DDL}, score double"
CONNECTED_DDL = "node bigint, component bigint"
LINKED_DDL = (
    "item_id string, lowest_item_id string, cluster_size bigint, given string, joined_by string, joined_to string, "
    "score double, listing_id bigint, component_hash bigint"
)
_PAIR = ["listing_id", "other_id", "likeness", "same_seller", "seller", "other_seller"]
_LINKED = pa.schema(
    (name, {"string": pa.string(), "bigint": pa.int64(), "double": pa.float64()}[kind])
    for name, kind in map(str.split, LINKED_DDL.split(", "))
)


def parse_offers(items: Batches) -> Batches:
    return map(read_offers, items)


def term_counts(listings: Batches, slots: int) -> Batches:
    counts = np.zeros(slots, dtype=np.int64)
    for batch in listings:
        counts += count_terms(pa.table(batch), slots)
    used = np.flatnonzero(counts)
    yield pa.record_batch({"slot": used, "listings": counts[used]})


def blocks(listings: Batches, counts: TermCounts, is_increment: bool) -> Batches:
    for batch in listings:
        rows, keys = block_keys(pa.table(batch), counts, is_increment=is_increment)
        yield batch.select(["listing_id", "terms", "is_new"]).take(rows).add_column(0, "block", pa.array(keys))


def nearest(members: pa.Table, counts: TermCounts, limit: int) -> pa.Table:
    """`members` are rows of `BLOCKS_DDL` that make up whole blocks."""
    ids, first, rows = np.unique(members["listing_id"].to_numpy(), return_index=True, return_inverse=True)
    a, b, cosine = nearest_in_blocks(members.take(first), rows, members["block"].to_numpy(), counts, limit)
    return pa.table({"listing_id": ids[a], "other_id": ids[b], "cosine": cosine})


def compare(pairs: pa.Table, listings: pa.Table, model: Model) -> pa.Table:
    """Pairs below the floor of likeness are dropped, but for the nearest, which a review may still ask about."""
    found, _ = compared(pairs, listings, model)
    return found.filter((pc.field("likeness") > FLOOR) | (pc.field("rank") <= 2)).select(_PAIR)


def score(pairs: pa.Table, model: Model) -> pa.Table:
    """Scores the rows that are the shard's own. The others are the candidates of their other ends."""
    own = pairs.filter(pairs["is_own"]).select(_PAIR)
    return own.append_column("score", [scores(own, pairs, model)])


def connect(edges: Batches) -> Batches:
    """The components of one partition's edges."""
    if batches := list(edges):
        a, b = (end.to_numpy() for end in pa.Table.from_batches(batches).columns)
        yield pa.record_batch(list(lowest_connected(a, b)), ["node", "component"])


def link(listings: pa.Table, model: Model, threshold: float, one_offer_per_seller: bool) -> pa.Table:
    """`listings` make up whole components."""
    owners, members = _exploded(listings, "offers")
    columns = {name: owners[name] for name in ("listing_id", "terms", "title_key")} | members
    offers = list(map(Offer._make, zip(*(columns[name].to_pylist() for name in Offer._fields), strict=True)))
    scorers, candidates = _exploded(listings.select(["listing_id", "candidates"]), "candidates")
    ends = (scorers["listing_id"], candidates["other_id"], candidates["score"])
    scored = zip(*(column.to_pylist() for column in ends), strict=True)
    clustered = cluster_offers(offers, scored, model, threshold=threshold, one_offer_per_seller=one_offer_per_seller)

    hashes = dict(zip(listings["listing_id"].to_pylist(), listings["component_hash"].to_pylist(), strict=True))
    sizes = Counter(lowest for _, lowest, _ in clustered)
    given = {lowest: offer.given for offer, lowest, _ in clustered if offer.given}
    rows = (
        (
            offer.item_id,
            lowest,
            sizes[lowest],
            given.get(lowest),
            *(joined or [None] * 3),
            offer.listing_id,
            hashes[offer.listing_id],
        )
        for offer, lowest, joined in clustered
    )
    return pa.table(list(map(list, zip(*rows, strict=True))), schema=_LINKED)


def _exploded(table: pa.Table, name: str) -> tuple[pa.Table, dict[str, pa.Array]]:
    """For each struct in a column of lists: the rest of its row, and its fields."""
    lists = table[name].combine_chunks()
    structs = lists.flatten()
    return table.drop_columns(name).take(pc.list_parent_indices(lists)), {
        field.name: structs.field(field.name) for field in structs.type
    }
