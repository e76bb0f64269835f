"""Finds the rows of the index that a user may see, from bitmaps that are built once."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyroaring import BitMap


class Eligibility:
    def __init__(self, postings: pa.Table) -> None:
        """Build the bitmaps from rows with `targeting`, `starts_at` and `ends_at`."""
        self._times = postings.select(["starts_at", "ends_at"])
        self._targeted: dict[str, BitMap] = defaultdict(BitMap)
        self._allowed: dict[tuple[str, str], BitMap] = {}
        self._running = lru_cache(maxsize=2)(self._find_running)

        entry = pa.struct([pa.field("key", pa.string(), nullable=False), ("value", pa.list_(pa.string()))])
        targeting = postings["targeting"].combine_chunks().cast(pa.list_(entry))
        names, values = pc.list_flatten(targeting).flatten()
        of_value = pc.list_parent_indices(values)
        allowed = {
            "name": names.take(of_value),
            "value": pc.list_flatten(values),
            "row": pc.list_parent_indices(targeting).take(of_value),
        }
        grouped = pa.table(allowed).group_by(["name", "value"]).aggregate([("row", "list")])
        for name, value, rows in zip(
            grouped["name"].to_pylist(), grouped["value"].to_pylist(), grouped["row_list"], strict=True
        ):
            self._allowed[name, value] = BitMap(np.asarray(rows.values))
            self._targeted[name] |= self._allowed[name, value]

    @property
    def attributes(self) -> set[str]:
        """The names of the user attributes that any ad targets."""
        return set(self._targeted)

    def rows_for(self, user: Mapping[str, str], at: datetime) -> np.ndarray:
        """Return the rows whose ads run at `at` and may be shown to this user, in rising order.

        An attribute that the user lacks matches no targeted value.
        """
        barred = (
            rows - self._allowed.get((name, user.get(name, "")), BitMap()) for name, rows in self._targeted.items()
        )
        return np.asarray((self._running(at) - BitMap().union(BitMap(), *barred)).to_array(), np.uint32)

    def _find_running(self, at: datetime) -> BitMap:
        has_begun = pc.less_equal(self._times["starts_at"], at).fill_null(True)
        has_not_ended = pc.greater(self._times["ends_at"], at).fill_null(True)
        return BitMap(np.flatnonzero(np.asarray(pc.and_(has_begun, has_not_ended))))
