"""Estimate how common matches are in a catalog.

Similar titles are mostly one product in some catalogs, and mostly sibling products in others.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sidmill.matching.arrays import Array, group_max, sigmoid

SAMPLE_SIZE = 4_000
# A small sample is padded with this many listings of an ordinary catalog.
_PRIOR_LISTINGS, _PRIOR_MATCHED_SHARE, _PRIOR_MATCHES = 30, 0.45, 1.0
# Beyond any of these, a seller's second offer of a product is nothing unusual.
_MAX_REPEATED_SHARE = 0.08
_MAX_MATCHES_WITHIN_SELLER = 1.0
_MAX_ODDS_RATIO = 0.85
_MIN_PAIRS = 100


@dataclass(frozen=True)
class Survey:
    matched_share: float = _PRIOR_MATCHED_SHARE
    """The share of listings that look like some other listing."""
    matches_per_listing: float = _PRIOR_MATCHES
    sellers_are_evidence: bool = False
    """Whether sellers are evidence on a pair. They are not if they repeat their offers, or if there is just one."""


def surveyed(sample: pa.Table, pairs: pa.Table, *, one_offer_per_seller: bool) -> Survey:
    """Survey a catalog from a `sample` of its listings and all their compared `pairs`.

    The sample needs the columns `listing_id`, `sellers`, `offer_count` and `repeats`.
    """
    size = len(sample)
    row = pc.index_in(pairs["listing_id"], sample["listing_id"]).to_numpy()
    chance, same_seller = sigmoid(pairs["likeness"].to_numpy()), pairs["same_seller"].to_numpy()
    first_seller = np.array([sellers[0] if sellers else 0 for sellers in sample["sellers"].to_pylist()])
    sellers, listing_counts = np.unique(first_seller[first_seller != 0], return_counts=True)
    has_sellers = pc.count_distinct(pc.list_flatten(sample["sellers"]).cast(pa.int64())).as_py() > 1
    repeats_are_rare = (
        sample["repeats"].to_numpy().sum() <= _MAX_REPEATED_SHARE * sample["offer_count"].to_numpy().sum()
        and chance[same_seller].sum() <= _MAX_MATCHES_WITHIN_SELLER * size
        and not _sellers_match_themselves(chance, same_seller)
    )
    are_evidence = bool(one_offer_per_seller or (has_sellers and repeats_are_rare))

    counts = np.ones(size, dtype=bool)
    if are_evidence and len(sellers):
        chance = chance * ~same_seller
        # Most offers of the seller with the most listings have no match, however alike the catalogs are.
        counts = first_seller != sellers[listing_counts.argmax()]

    def mean(values: Array, prior: float) -> float:
        return round(float(values[counts].sum() + prior * _PRIOR_LISTINGS) / int(counts.sum() + _PRIOR_LISTINGS), 2)

    return Survey(
        mean(group_max(row, chance, size), _PRIOR_MATCHED_SHARE),
        mean(np.bincount(row, chance, size), _PRIOR_MATCHES),
        are_evidence,
    )


def _sellers_match_themselves(chance: Array, same_seller: Array) -> bool:
    """Return whether a likely match is about as often within one seller as a clear mismatch is."""
    likely, unlikely = same_seller[chance > 0.5], same_seller[chance < 0.01]
    if min(len(likely), len(unlikely)) < _MIN_PAIRS:
        return False
    return likely.sum() * (~unlikely).sum() > _MAX_ODDS_RATIO * unlikely.sum() * (~likely).sum()
