"""The trie of a catalog's SIDs."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from sidmill.language.trie import PADDING, Trie
from sidmill.spelling import Spelling
from sidmill.vectors import to_matrix


def sid_trie(spelling: Spelling, batches: Iterable[pa.RecordBatch]) -> Trie:
    """Build the trie from rows with `codes` and `collision_code`.

    The rows are turned into tokens a batch at a time, since tokens take half the memory of codes.
    """
    parts = [
        spelling.token_positions(to_matrix(batch["codes"], spelling.levels), batch["collision_code"].to_numpy())
        for batch in batches
    ]
    longest = max((part.shape[1] for part in parts), default=1)
    parts = [np.pad(part, [(0, 0), (0, longest - part.shape[1])], constant_values=PADDING) for part in parts]
    tokens = np.concatenate(parts or [np.zeros((0, 1), np.int8)])
    del parts
    return Trie.build(tokens)
