"""The matcher's steps over Arrow. A step that takes a table gets a shard, whose bounds never change its result."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sidmill.matching.candidates import COSINE_STEPS, block_keys, nearest_in_blocks, nearest_of_each
from sidmill.matching.components import lowest_connected
from sidmill.matching.context import FLOOR
from sidmill.matching.linkage import cluster_offers
from sidmill.matching.offers import read_offers
from sidmill.matching.partition import Offer
from sidmill.matching.scoring import Model, scores, with_likeness
from sidmill.matching.terms import TermCounts, count_terms
from udfs.lists import flat, nested

Batches = Iterable[pa.RecordBatch]

COUNTS_DDL = "slot bigint, listings bigint"
BLOCKS_DDL = "block bigint, listing_id bigint, home int, terms string, is_new boolean"
NEAR_DDL = "listing_id bigint, shard int, other_id array<bigint>, cosine array<smallint>"
NEAREST_DDL = "listing_id bigint, shard int, other_id bigint, cosine double, rank int"
PAIR = {
    "other_id": "bigint",
    "likeness": "double",
    "same_seller": "boolean",
    "seller": "bigint",
    "other_seller": "bigint",
}
COMPARED_DDL = ", ".join(["listing_id bigint", *(f"{name} array<{kind}>" for name, kind in PAIR.items())])
SCORED_DDL = f"{COMPARED_DDL}, score array<double>"
CONNECTED_DDL = "node bigint, component bigint"
LINKED_DDL = (
    "item_id string, lowest_item_id string, cluster_size bigint, given string, joined_by string, joined_to string, "
    "score double, listing_id bigint, component_hash bigint"
)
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
        yield batch.select(["listing_id", "home", "terms", "is_new"]).take(rows).add_column(0, "block", pa.array(keys))


def near(members: pa.Table, counts: TermCounts, limit: int) -> pa.Table:
    """Return lists of each listing's nearest within `members`, rows of `BLOCKS_DDL` that make up whole blocks."""
    ids, first, rows = np.unique(members["listing_id"].to_numpy(), return_index=True, return_inverse=True)
    listings = members.take(first)
    a, b, steps = nearest_in_blocks(listings, rows, members["block"].to_numpy(), counts, limit)
    steps = steps.astype(np.int16)
    pairs = pa.table({"listing_id": ids[a], "shard": listings["home"].take(a), "other_id": ids[b], "cosine": steps})
    return nested(pairs, ["listing_id", "shard"])


def nearest(lists: pa.Table, limit: int) -> pa.Table:
    """Return each listing's `limit` nearest among all that it met in its blocks.

    A listing may have met another more than once. Ties go to the lower id.
    """
    ids, rows = np.unique(lists["listing_id"].to_numpy(), return_inverse=True)
    met = flat(lists.select(["other_id", "cosine"]).append_column("row", [rows]))
    encoded = met["other_id"].combine_chunks().dictionary_encode()
    others, places = np.unique(encoded.dictionary.to_numpy(), return_inverse=True)
    ends = (met["row"].to_numpy(), places[encoded.indices.to_numpy()])
    row, other, steps, rank = nearest_of_each(*ends, met["cosine"].to_numpy(), len(others), limit)
    return pa.table(
        {
            "listing_id": ids[row],
            "shard": pa.repeat(lists["shard"][0], len(row)),
            "other_id": others[other],
            "cosine": steps / COSINE_STEPS,
            "rank": rank.astype(np.int32) + 1,
        }
    )


def compare(pairs: pa.Table, listings: pa.Table, model: Model) -> pa.Table:
    """Return each listing's pairs as lists, with their likeness.

    Pairs below the floor of likeness are dropped, except a listing's two nearest, which a review may still ask about.
    """
    found = with_likeness(pairs, listings, model).filter((pc.field("likeness") > FLOOR) | (pc.field("rank") <= 2))
    return nested(found.select(["listing_id", *PAIR]).sort_by("listing_id"), ["listing_id"])


def score(lists: pa.Table, model: Model) -> pa.Table:
    """Score the lists that are the shard's own. The other lists hold the candidates of those pairs' other ends."""
    pairs = flat(lists)
    own = pairs.filter(pairs["is_own"]).select(["listing_id", *PAIR])
    own = own.sort_by([("listing_id", "ascending"), ("other_id", "ascending")])
    rivals = pairs.filter(pc.field("likeness") > FLOOR)
    return nested(own.append_column("score", [scores(own, rivals, model)]), ["listing_id"])


def connect(edges: Batches) -> Batches:
    """Yield (node, component) for the nodes of one partition's edges."""
    if batches := list(edges):
        a, b = (end.to_numpy() for end in pa.Table.from_batches(batches).columns)
        yield pa.record_batch(list(lowest_connected(a, b)), ["node", "component"])


def link(listings: pa.Table, model: Model, threshold: float, one_offer_per_seller: bool) -> pa.Table:
    """Cluster `listings`, which make up whole components, and return rows of `LINKED_DDL`.

    Most components hold one offer, and need no linking.
    """
    _, component, sizes = np.unique(listings["component_hash"].to_numpy(), return_inverse=True, return_counts=True)
    is_lone = (sizes[component] == 1) & (pc.list_value_length(listings["offers"]).to_numpy() == 1)
    lone = flat(listings.select(["listing_id", "component_hash", "offers"]).filter(is_lone)).flatten()
    ids, nothing = lone["offers.item_id"], pa.nulls(len(lone))
    columns = [ids, ids, np.ones(len(lone), int), lone["offers.given"], *[nothing] * 3, *lone.columns[:2]]
    parts = [pa.table(columns, names=_LINKED.names).cast(_LINKED)]
    if not is_lone.all():
        parts.append(_linked(listings.filter(~is_lone), model, threshold, one_offer_per_seller))
    return pa.concat_tables(parts)


def _linked(listings: pa.Table, model: Model, threshold: float, one_offer_per_seller: bool) -> pa.Table:
    members = flat(listings.select(["listing_id", "terms", "title_key", "offers"])).flatten()
    columns = {name.removeprefix("offers."): members[name].to_pylist() for name in members.column_names}
    offers = list(map(Offer._make, zip(*(columns[name] for name in Offer._fields), strict=True)))
    pairs = flat(listings.select(["listing_id", "other_id", "score"]))
    # A pair that leaves its component scores too low to join anything.
    row_of = partial(pc.index_in, value_set=listings["listing_id"].combine_chunks())
    here, there = (listings["component_hash"].take(row_of(pairs[end])) for end in ("listing_id", "other_id"))
    scored = zip(*(column.to_numpy().tolist() for column in pairs.filter(pc.equal(here, there)).columns), strict=True)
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
