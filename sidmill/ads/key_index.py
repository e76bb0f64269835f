"""An hour's index as one trie of keys, in which every node covers one run of the rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sidmill.ads.eligibility import Eligibility
from sidmill.ads.keys import KeyTokens
from sidmill.language.trie import PADDING, Trie, padded


class KeyIndex:
    def __init__(self, postings: pa.Table, tokens: KeyTokens) -> None:
        """Build the index from one row for each key and ad. Keys that the model cannot tell apart share a leaf."""
        sequences, leaves = np.unique(_token_matrix(postings, tokens), axis=0, return_inverse=True)
        ordering = postings.append_column("leaf", pa.array(leaves)).append_column("rank", postings["bid"].fill_null(0))
        self.postings = ordering.sort_by(
            [
                ("leaf", "ascending"),
                ("rank", "descending"),
                ("ad_id", "ascending"),
                ("intent", "ascending"),
                ("abstract", "ascending"),
            ]
        )
        self.trie = Trie.build(sequences)
        self.eligibility = Eligibility(self.postings)
        starts = np.concatenate([[0], np.cumsum(np.bincount(leaves)), [0]]).astype(np.uint32)
        first, last = self.trie.spans()
        self._start, self._past = starts[first], starts[last + 1]

    def has_any(self, rows: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Return whether each node has one of the sorted `rows` below it."""
        return np.searchsorted(rows, self._start[nodes]) < np.searchsorted(rows, self._past[nodes])

    def among(self, rows: np.ndarray, node: int) -> np.ndarray:
        """Return the sorted `rows` that lie below the node. A leaf's rows come by falling bid."""
        return rows[np.searchsorted(rows, self._start[node]) : np.searchsorted(rows, self._past[node])]


def _token_matrix(postings: pa.Table, tokens: KeyTokens) -> np.ndarray:
    """Return the padded tokens of each row's key, `[rows, length]`.

    Each distinct intent and abstract is tokenised once.
    """
    parts = []
    for column, encode in (("intent", tokens.intents), ("abstract", tokens.abstracts)):
        distinct = pc.unique(postings[column])
        parts.append(padded(encode(distinct.to_pylist()))[np.asarray(pc.index_in(postings[column], distinct), int)])
    intents, abstracts = parts
    matrix = np.pad(intents, ((0, 0), (0, abstracts.shape[1])), constant_values=PADDING)
    np.put_along_axis(matrix, (intents != PADDING).sum(1)[:, None] + np.arange(abstracts.shape[1]), abstracts, axis=1)
    return matrix
