"""Scores ad retrieval on the held-out requests of an export."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from sidmill.ads.eligibility import Eligibility
from sidmill.ads.search import BEAMS, AdRetriever
from sidmill.errors import InputError
from sidmill.evaluation.baselines import Bm25
from sidmill.evaluation.metrics import DEPTH
from sidmill.kinds.gdr import GDR
from sidmill.training.folders import Folder
from sidmill.training.splits import refuse_trained_queries

Rankings = list[list[str]]


class Request(NamedTuple):
    query: str
    user: Mapping[str, str]
    relevant: set[str]


@dataclass(frozen=True)
class HeldOutRequests:
    """The held-out requests of an export. A request is a query with the targeted attributes of a user who clicked.

    Its relevant ads are the clicked ones that such a user may see at the index's time: no system may return others.
    """

    export: Folder
    ads: pa.Table
    eligibility: Eligibility
    at: datetime
    requests: Sequence[Request]

    @classmethod
    def read(cls, data: str | Path, split: str = "test") -> Self:
        export = Folder.open(data, GDR.data)
        postings = export.read("index")
        ads = postings.take(np.unique(np.asarray(postings["ad_id"]), return_index=True)[1])
        eligibility, at = Eligibility(ads), datetime.fromisoformat(export.manifest["as_of"])
        row_of = {ad_id: row for row, ad_id in enumerate(ads["ad_id"].to_pylist())}

        clicked: dict[tuple[tuple[str, str], ...], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for click in export.read("requests").to_pylist():
            if click["split"] == split and click["ad_id"] in row_of:
                user = tuple(sorted(pair for pair in click["attributes"] or () if pair[0] in eligibility.attributes))
                clicked[user][click["query"]].add(click["ad_id"])
        requests = []
        for user, by_query in sorted(clicked.items()):
            may_see = _as_mask(eligibility.rows_for(dict(user), at), len(ads))
            seen = ((query, {ad for ad in ids if may_see[row_of[ad]]}) for query, ids in sorted(by_query.items()))
            requests += [Request(query, dict(user), relevant) for query, relevant in seen if relevant]
        if not requests:
            raise InputError(f"No {split} query in {data} has a click on a live ad. Export it again with a longer log.")
        return cls(export, ads, eligibility, at, requests)

    def rank_with_model(self, model: str | Path, beams: int = BEAMS, *, prunes: bool = True) -> Rankings:
        retriever = AdRetriever(model, self.export.path)
        refuse_trained_queries(retriever.folder, (request.query for request in self.requests))
        found = (
            retriever.search(request.query, request.user, at=self.at, top=DEPTH, beams=beams, prunes=prunes)
            for request in self.requests
        )
        return [[hit.ad_id for hit in hits] for hits in found]

    def rank_with_bm25(self) -> Rankings:
        """Rank the ads that each request's user may see, by BM25 over their titles."""
        index, ids = Bm25(self.ads["title"].to_pylist()), np.asarray(self.ads["ad_id"])
        return [
            ids[index.best(request.query, DEPTH, self.eligibility.rows_for(request.user, self.at))].tolist()
            for request in self.requests
        ]

    def summarise(self, rankings: Rankings) -> dict[str, Any]:
        scores = [score_ads(ranked, request.relevant) for ranked, request in zip(rankings, self.requests, strict=True)]
        means = {metric: fmean(row[metric] for row in scores) for metric in scores[0]}
        retrieved = {ad for ranked in rankings for ad in ranked}
        return means | {"ads_retrieved": len(retrieved) / len(self.ads), "requests": len(scores)}


def score_ads(ranked: Sequence[str], relevant: Set[str]) -> dict[str, float]:
    """Return one request's HR@K, average precision and ACR.

    A relevant ad that was not returned adds nothing to the precision.
    """
    ranks = [rank for rank, ad in enumerate(ranked, 1) if ad in relevant]
    hit_ratios = {f"hr@{k}": sum(rank <= k for rank in ranks) / len(relevant) for k in (10, 50, DEPTH)}
    precision = sum(found / rank for found, rank in enumerate(ranks, 1)) / len(relevant)
    return hit_ratios | {"map": precision, "acr": float(bool(ranked))}


def evaluate_ads(
    model: str | Path, data: str | Path, split: str = "test", beams: int = BEAMS
) -> dict[str, dict[str, Any]]:
    held_out = HeldOutRequests.read(data, split)
    rankings = {"model": held_out.rank_with_model(model, beams), "bm25": held_out.rank_with_bm25()}
    return {name: held_out.summarise(ranked) for name, ranked in rankings.items()}


def _as_mask(rows: np.ndarray, size: int) -> np.ndarray:
    mask = np.zeros(size, bool)
    mask[rows] = True
    return mask
