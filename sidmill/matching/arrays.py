"""Small NumPy idioms for rows of uneven length."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def spans(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """Concatenate the ranges `[start, start + length)`, and return each element's range number and its value."""
    owner = np.repeat(np.arange(len(starts)), lengths)
    return owner, np.arange(len(owner)) + (starts - (np.cumsum(lengths) - lengths))[owner]


def starts_run(values: Array) -> Array:
    """Return whether each element differs from the one before it."""
    is_first = np.ones(len(values), dtype=bool)
    is_first[1:] = values[1:] != values[:-1]
    return is_first


def rank_in_group(sorted_groups: Array) -> Array:
    """Return each element's position among its equals in a sorted array."""
    position = np.arange(len(sorted_groups))
    return position - np.maximum.accumulate(np.where(starts_run(sorted_groups), position, 0))


def group_max(groups: Array, values: Array, size: int, floor: float = 0.0) -> Array:
    highest = np.full(size, floor, dtype=float)
    np.maximum.at(highest, groups, values)
    return highest


def positions_in(sorted_keys: Array, keys: Array) -> Array:
    """Return each key's position in `sorted_keys`, or -1 if it is absent."""
    if not len(sorted_keys):
        return np.full(len(keys), -1)
    at = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    return np.where(sorted_keys[at] == keys, at, -1)


def sigmoid(log_odds: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)
