"""BM25 and exact dense retrieval. Each gives the rows of the best items for each query."""

from collections.abc import Sequence

import bm25s
import faiss
import numpy as np
import regex

from sidmill.prompts import normalise_query
from sidmill.scripts import UNSPACED, character_pairs

_UNSPACED_RUN = regex.compile(f"[{UNSPACED}]+")
_SPACED_RUN = regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}]--[{UNSPACED}]]+|\d+")


class Bm25:
    def __init__(self, texts: Sequence[str]) -> None:
        self._index = bm25s.BM25()
        self._index.index([_terms(text) for text in texts], show_progress=False)

    def best(self, query: str, depth: int, among: np.ndarray | None = None) -> list[int]:
        """Return the rows of the best `depth` texts, leaving out any that shares no term with the query."""
        if not (terms := _terms(query)):
            return []
        scores = self._index.get_scores(terms)
        matching = np.flatnonzero(scores) if among is None else among[scores[among] > 0]
        return matching[np.argsort(-scores[matching], kind="stable")[:depth]].tolist()


def bm25(texts: Sequence[str], queries: Sequence[str], depth: int) -> list[list[int]]:
    index = Bm25(texts)
    return [index.best(query, depth) for query in queries]


def dense(item_vectors: np.ndarray, query_vectors: np.ndarray, depth: int) -> list[list[int]]:
    _, rows = faiss.knn(query_vectors, item_vectors, min(depth, len(item_vectors)), faiss.METRIC_INNER_PRODUCT)
    return rows.tolist()


def _terms(text: str) -> list[str]:
    """Split a text into runs of letters or of digits, and into pairs of characters in scripts without spaces."""
    plain = normalise_query(text)
    return _SPACED_RUN.findall(plain) + [pair for run in _UNSPACED_RUN.findall(plain) for pair in character_pairs(run)]
