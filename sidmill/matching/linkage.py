"""Cluster whole connected components: sure links first, then average linkage on the pair scores."""

import heapq
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from sidmill.matching.partition import Link, Offer, Partition
from sidmill.matching.scoring import Model
from sidmill.matching.sure_links import SureLinks

# Only a listing's nearest few are scored, so an unscored pair counts as a fraction of a score of zero,
# and no listing is expected to have more than a few scored pairs with another cluster.
UNSCORED_WEIGHT = 0.15
EXPECTED_PAIRS = 6


@dataclass(slots=True)
class _Edge:
    """The scored pairs between two clusters. Scores are in thousandths, so that sums are exact in any order."""

    total: int
    pairs: int
    best: tuple[int, int, int]

    def add(self, other: "_Edge") -> None:
        self.total += other.total
        self.pairs += other.pairs
        self.best = max(self.best, other.best)


def cluster_offers(
    offers: Iterable[Offer],
    scored: Iterable[tuple[int, int, float]],
    model: Model,
    *,
    threshold: float,
    one_offer_per_seller: bool,
) -> list[tuple[Offer, str, Link | None]]:
    """Return (offer, the lowest item_id of its cluster, its first link) for each offer.

    `scored` holds two listing ids and a score for each pair.
    """
    ordered = sorted(offers)
    partition = Partition(ordered, one_offer_per_seller)
    sure = SureLinks(partition, model.counts, model.survey.sellers_are_evidence)
    sure.join_known()
    sure.join_keys()
    sure.join_titles(lambda offer: offer.listing_id)

    first_offer: dict[int, int] = {}
    for at, offer in enumerate(ordered):
        first_offer.setdefault(offer.listing_id, at)
    ends = ((first_offer[a], first_offer[b], score) for a, b, score in scored if a in first_offer and b in first_offer)
    pairs = {(min(a, b), max(a, b)): score for a, b, score in ends}
    average_linkage(partition, pairs, Counter(map(partition.root, first_offer.values())), threshold)
    if one_offer_per_seller:
        # Each colour was its own listing, so that it could pick its own match first.
        sure.join_titles(lambda offer: offer.title_key)

    lowest: dict[int, str] = {}
    return [
        (offer, lowest.setdefault(partition.root(at), offer.item_id), partition.links[at])
        for at, offer in enumerate(ordered)
    ]


def average_linkage(
    partition: Partition, pairs: dict[tuple[int, int], float], sizes: Counter[int], threshold: float
) -> None:
    """Join the two clusters with the highest mean score, for as long as that reaches `threshold`.

    `sizes` counts the listings of each cluster, by its root.
    """
    edges: dict[int, dict[int, _Edge]] = {root: {} for root in sizes}

    def add_edge(a: int, b: int, edge: _Edge) -> None:
        if b in edges[a]:
            edges[a][b].add(edge)
        else:
            edges[a][b] = edges[b][a] = edge

    def entry(a: int, b: int) -> tuple[float, int, int]:
        edge = edges[a][b]
        expected = min(sizes[a] * sizes[b], EXPECTED_PAIRS * min(sizes[a], sizes[b]))
        mean = edge.total / 1000 / (edge.pairs + UNSCORED_WEIGHT * max(expected - edge.pairs, 0))
        return -mean, min(a, b), max(a, b)

    for (a, b), score in pairs.items():
        if partition.root(a) != partition.root(b):
            thousandths = round(score * 1000)
            add_edge(partition.root(a), partition.root(b), _Edge(thousandths, 1, (thousandths, a, b)))

    queue = sorted(entry(a, b) for a in edges for b in edges[a] if a < b)
    while queue and -queue[0][0] >= threshold:
        _, a, b = queued = heapq.heappop(queue)
        if b not in edges.get(a, ()):
            continue
        if (current := entry(a, b)) != queued:
            heapq.heappush(queue, current)
            continue
        best, *ends = edges[a][b].best
        if not partition.join(ends[0], ends[1], "score", best / 1000):
            continue
        kept, gone = (a, b) if len(edges[a]) >= len(edges[b]) else (b, a)
        sizes[kept] += sizes.pop(gone)
        del edges[kept][gone], edges[gone][kept]
        for other, edge in edges.pop(gone).items():
            del edges[other][gone]
            add_edge(kept, other, edge)
            heapq.heappush(queue, entry(kept, other))
