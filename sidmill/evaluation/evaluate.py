"""Scores systems on the held-out queries of an export."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from sidmill.encoder import Encoder, EncoderSpec
from sidmill.errors import InputError
from sidmill.evaluation import baselines
from sidmill.evaluation.metrics import DEPTH, score_ranking
from sidmill.kinds.retriever import RETRIEVER
from sidmill.prompts import normalise_query
from sidmill.retriever.search import Retriever
from sidmill.training.folders import Folder
from sidmill.training.splits import refuse_trained_queries
from sidmill.vectors import to_matrix

# Scores hold the metrics of each query, in the order of the queries.
Scores = list[dict[str, float]]


@dataclass(frozen=True)
class HeldOut:
    """Queries with their relevant items. An unavailable item counts for no system, since none may return it."""

    export: Folder
    relevant: Mapping[str, set[str]]
    segments: Mapping[str, set[str]]

    @classmethod
    def read(cls, data: str | Path, split: str = "test") -> Self:
        export = Folder.open(data, RETRIEVER.data)
        available = export.read("sids", ["item_id", "available"]).filter(pc.field("available"))["item_id"]
        labels = export.read(split, ["query", "item_id", "segment"])
        relevant, segments = defaultdict(set), defaultdict(set)
        for label in labels.filter(pc.is_in(labels["item_id"], available)).to_pylist():
            query = normalise_query(label["query"])
            relevant[query].add(label["item_id"])
            if label["segment"]:
                segments[label["segment"]].add(query)
        if not relevant:
            raise InputError(f"No {split} query in {data} has an available item. Export it again with more queries.")
        return cls(export, dict(sorted(relevant.items())), dict(sorted(segments.items())))

    def score_model(self, model: str | Path, beams: int = DEPTH) -> Scores:
        retriever = Retriever(model, self.export.path)
        refuse_trained_queries(retriever.folder, self.relevant)
        found = retriever.search(list(self.relevant), DEPTH, beams)
        return self._score([[hit.item_id for hit in hits] for hits in found])

    def score_baselines(self) -> dict[str, Scores]:
        """Score BM25 and dense retrieval.

        Both see the text that the model learnt, and dense retrieval uses the tokenizer's encoder.
        """
        items = self.export.read("items").filter(pc.field("available"))
        queries = list(self.relevant)
        encoder = Encoder(EncoderSpec.from_json(self.export.manifest["encoder"], self.export.path))
        rankings = {
            "bm25": baselines.bm25(items["text"].to_pylist(), queries, DEPTH),
            "dense": baselines.dense(to_matrix(items["embedding"]), encoder.encode_queries(queries), DEPTH),
        }
        ids = items["item_id"].combine_chunks()
        return {
            name: self._score([ids.take(pa.array(rows, pa.int64())).to_pylist() for rows in ranked])
            for name, ranked in rankings.items()
        }

    def summarise(self, scores: Scores) -> dict[str, Any]:
        """Return each metric's mean over all queries, and under `segments` its mean over each segment's queries."""
        by_query = dict(zip(self.relevant, scores, strict=True))
        by_segment = {
            name: _means([by_query[query] for query in sorted(queries)]) for name, queries in self.segments.items()
        }
        return _means(scores) | ({"segments": by_segment} if by_segment else {})

    def _score(self, rankings: Sequence[Sequence[str]]) -> Scores:
        return [score_ranking(*pair) for pair in zip(rankings, self.relevant.values(), strict=True)]


def evaluate(model: str | Path, data: str | Path, split: str = "test", beams: int = DEPTH) -> dict[str, dict[str, Any]]:
    """Return the metrics of `model`, `bm25` and `dense`, on the same queries and items."""
    held_out = HeldOut.read(data, split)
    systems = {"model": held_out.score_model(model, beams), **held_out.score_baselines()}
    return {name: held_out.summarise(scores) for name, scores in systems.items()}


def _means(scores: Scores) -> dict[str, Any]:
    return {metric: fmean(row[metric] for row in scores) for metric in scores[0]} | {"queries": len(scores)}
