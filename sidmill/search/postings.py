"""For each key, the sorted rows that have it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from sidmill.matching.arrays import positions_in, starts_run


@dataclass(frozen=True)
class Postings:
    keys: np.ndarray
    starts: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, blocks: Iterable[tuple[np.ndarray, np.ndarray]]) -> Self:
        """Take blocks of keys below 2**32, each with its row. No row may be in two blocks."""
        packed = (np.sort(keys.astype(np.uint64) << np.uint64(32) | rows.astype(np.uint64)) for keys, rows in blocks)
        pairs = np.concatenate([np.zeros(0, np.uint64), *(block[starts_run(block)] for block in packed)])
        pairs.sort()
        keys = (pairs >> np.uint64(32)).astype(np.uint32)
        starts = np.flatnonzero(starts_run(keys))
        return cls(keys[starts], np.append(starts, len(pairs)), pairs.astype(np.int32))

    def lists(self, keys: Iterable[int]) -> list[np.ndarray]:
        """Return each key's rows, without a copy. An unknown key has none."""
        places = positions_in(self.keys, np.fromiter(keys, np.uint32))
        bounds = zip(self.starts[places].tolist(), self.starts[places + 1].tolist(), strict=True)
        return [self.rows[start:end] for start, end in bounds]


def has_row_between(rows: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    """Tell, for each pair of inclusive bounds, whether one of the sorted `rows` lies between them."""
    if not len(rows):
        return np.zeros(len(lowest), bool)
    # With bounds of another type, NumPy would first copy all the rows.
    found = rows.take(rows.searchsorted(lowest.astype(rows.dtype, copy=False)), mode="clip")
    return (found >= lowest) & (found <= highest)
