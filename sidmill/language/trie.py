"""A trie of token sequences in three flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

PADDING = -1
ROOT = 0


@dataclass(frozen=True)
class Trie:
    """A trie whose nodes are numbered level by level.

    The children of node n are therefore `first_child[n]` up to, but not including, `first_child[n + 1]`.
    """

    token: np.ndarray
    first_child: np.ndarray
    sequence: np.ndarray
    """The row that ends at each node, or -1 for a node that is not a leaf."""

    @classmethod
    def build(cls, sequences: np.ndarray) -> Self:
        """Build a trie from `[rows, length]` tokens, padded with -1. No row may repeat another or be a prefix of it."""
        rows = np.lexsort(sequences.T[::-1]).astype(np.int32)
        parents = np.zeros(len(rows), np.int32)
        tokens, child_counts, ends = [np.full(1, PADDING, sequences.dtype)], [], [np.full(1, -1, np.int32)]
        for depth in range(sequences.shape[1]):
            token = sequences[rows, depth]
            starts_node = np.ones(len(rows), bool)
            starts_node[1:] = (parents[1:] != parents[:-1]) | (token[1:] != token[:-1])
            is_last = (
                sequences[rows, depth + 1] == PADDING if depth + 1 < sequences.shape[1] else np.ones(len(rows), bool)
            )
            # In sorted order, a row that ends comes first among those with its prefix.
            if (is_last[:-1] & ~starts_node[1:]).any():
                raise ValueError("One sequence repeats another, or is a prefix of it.")
            child_counts.append(np.bincount(parents[starts_node], minlength=len(tokens[-1])).astype(np.int32))
            tokens.append(token[starts_node])
            ends.append(np.where(is_last, rows, -1)[starts_node])
            rows, parents = rows[~is_last], (np.cumsum(starts_node, dtype=np.int32) - 1)[~is_last]
        counts = np.concatenate([np.ones(1, np.int32), *child_counts, np.zeros(len(tokens[-1]), np.int32)])
        return cls(np.concatenate(tokens), np.cumsum(counts, out=counts), np.concatenate(ends))

    def spans(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of each node's first leaf and of its last.

        If the rows were sorted, all rows between the two lie below that node too.
        """
        has_children = np.diff(self.first_child) > 0
        lowest, highest = self.sequence.copy(), self.sequence.copy()
        levels = [0, 1]
        while levels[-1] < len(self.token):
            levels.append(int(self.first_child[levels[-1]]))
        for start, end in reversed(list(pairwise(levels))):
            inner = start + np.flatnonzero(has_children[start:end])
            if len(inner):
                first, past = self.first_child[inner], self.first_child[inner + 1]
                lowest[inner], highest[inner] = lowest[first], highest[past - 1]
        return lowest, highest

    def children(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for every child of these nodes, its parent's position in `nodes` and its own number."""
        first = self.first_child[nodes]
        counts = self.first_child[nodes + 1] - first
        parent = np.repeat(np.arange(len(nodes)), counts)
        return parent, np.arange(len(parent)) + (first - (np.cumsum(counts) - counts))[parent]


def padded(sequences: Sequence[Sequence[int]]) -> np.ndarray:
    lengths = np.array([len(sequence) for sequence in sequences], int)
    matrix = np.full((len(sequences), lengths.max(initial=1)), PADDING, np.int32)
    matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = [token for sequence in sequences for token in sequence]
    return matrix
