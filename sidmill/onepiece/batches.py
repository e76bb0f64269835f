"""Turns the rows of an export into the network's tensors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch

from sidmill.language.trie import padded
from sidmill.onepiece.features import Items, query_features, user_features
from sidmill.training.stream import Row

ANCHOR_COLUMNS = ("impression_anchors", "click_anchors", "order_anchors")
CONTEXT_COLUMNS = (
    "user_id",
    "user_attributes",
    "query",
    "query_popularity",
    "history_ids",
    "history_types",
    "history_ages",
    *ANCHOR_COLUMNS,
)
LABEL_COLUMNS = {
    "retrieval": ("clicked_ids", "shown_ids", "negative_ids"),
    "ranking": ("item_ids", "impression_labels", "click_labels", "cart_labels", "order_labels"),
}
HISTORY_TYPES = {"click": 0, "cart": 1, "order": 2}
AGE_LEVELS = 24
MAX_POOL = 16


@dataclass(frozen=True)
class Collator:
    """Builds a batch in which each list of items is positions among the batch's distinct `items`, padded with -1."""

    items: Items
    buckets: int
    history_length: int
    anchors: int

    def __call__(self, rows: Sequence[Row], shared: np.ndarray | None = None) -> dict[str, Any]:
        """Collate the rows. `shared` holds the row numbers of more items, which are negatives for the whole batch."""
        lists = {"history": [_newest_first(row["history_ids"], self.history_length) for row in rows]}
        lists |= {name: [row[name][: self.anchors] for row in rows] for name in ANCHOR_COLUMNS}
        lists |= {
            name: [row[name][:MAX_POOL] for row in rows] for name in LABEL_COLUMNS["retrieval"] if name in rows[0]
        }
        if "item_ids" in rows[0]:
            lists["candidates"] = [row["item_ids"] for row in rows]
        flat = self.items.rows_of(list(chain.from_iterable(chain.from_iterable(lists.values()))))
        distinct, positions = np.unique(
            np.concatenate([flat, [0], () if shared is None else shared]).astype(int), return_inverse=True
        )

        batch: dict[str, np.ndarray] = {"items": self.items.features[distinct]}
        for name, of_rows in lists.items():
            lengths = np.fromiter(map(len, of_rows), int)
            batch[name] = np.full((len(rows), lengths.max()), -1)
            batch[name][np.arange(lengths.max()) < lengths[:, None]], positions = np.split(positions, [lengths.sum()])
        tensors = {
            name: torch.from_numpy(values)
            for name, values in (batch | self._described(rows, batch["history"] >= 0)).items()
        }
        return {name: values.long() for name, values in tensors.items()}

    def _described(self, rows: Sequence[Row], has_event: np.ndarray) -> dict[str, np.ndarray]:
        def of_history(name: str) -> Iterator[Any]:
            return chain.from_iterable(_newest_first(row[name], self.history_length) for row in rows)

        types, ages = np.zeros((2, *has_event.shape), np.int64)
        types[has_event] = np.fromiter(map(HISTORY_TYPES.__getitem__, of_history("history_types")), np.int64)
        # A level is the number of bits in the age's seconds.
        _, levels = np.frexp(np.fromiter(of_history("history_ages"), np.int64) // 10**6)
        ages[has_event] = np.minimum(levels, AGE_LEVELS - 1)
        # A user with no history is most often a visitor whom no later row names, and an id would only memorise them.
        users = [
            user_features(row["history_ids"] and row["user_id"], row["user_attributes"] or (), self.buckets)
            for row in rows
        ]
        queries = [query_features(row["query"], row["query_popularity"].bit_length(), self.buckets) for row in rows]
        labels = {name: padded([row[name] for row in rows]) for name in LABEL_COLUMNS["ranking"][1:] if name in rows[0]}
        return labels | {
            "history_types": types,
            "history_ages": ages,
            "user": np.array(users),
            "query": np.array(queries),
        }


def _newest_first(values: Sequence[Any], limit: int) -> Sequence[Any]:
    return values[: -limit - 1 : -1]
