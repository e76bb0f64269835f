"""Last-level reassignment: an item whose codes are taken moves to the nearest last code that is free."""

from collections.abc import Iterable

import numpy as np


def reassign(distances: np.ndarray, taken: Iterable[int], codewords: int) -> np.ndarray:
    """Return the last codes of one prefix's new items, from their `[items, up to codewords]` distances.

    The item nearest to a free code keeps it. The others move in turn, nearest first, and stay once none is free.
    """
    codes = distances.argmin(axis=1)
    padded = np.pad(distances, ((0, 0), (0, codewords - distances.shape[1])), constant_values=np.inf)
    free = set(range(codewords)).difference(taken)
    displaced = []
    for row in np.argsort(distances.min(axis=1), kind="stable"):
        if codes[row] in free:
            free.remove(codes[row])
        else:
            displaced.append(row)
    for row in displaced[: len(free)]:
        codes[row] = min(zip(padded[row, list(free)], free, strict=True))[1]
        free.remove(codes[row])
    return codes
