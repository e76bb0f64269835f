"""Scores OnePiece on the days after its training."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from sidmill.errors import InputError
from sidmill.evaluation.baselines import dense
from sidmill.kinds.onepiece import ONEPIECE
from sidmill.onepiece.batches import CONTEXT_COLUMNS
from sidmill.onepiece.model import Model
from sidmill.training.folders import Folder
from sidmill.training.stream import Row, RowStream

DEPTHS = (10, 100, 500)
MAX_ROWS = 100_000


def evaluate_onepiece(path: str | Path, data: str | Path, split: str = "test") -> dict[str, dict[str, Any]]:
    """Return the metrics of `model` and of the baseline `popular`.

    The baseline gives the query's most clicked items, and then the whole log's.
    """
    model = Model.load(path, data)
    last_day = Folder.open(path, ONEPIECE.model).manifest["last_train_day"]
    files = model.source.files(model.settings.mode, split)
    sample = RowStream(files, pq.read_schema(files[0]).names, "").first_rows(MAX_ROWS) if files else []
    rows = [row for row in sample if str(row["day"]) > last_day]
    if not rows:
        raise InputError(f"{data} has no {split} rows after {last_day}, the last day that {path} was trained on.")
    return _score_retrieval(model, rows) if model.settings.mode == "retrieval" else _score_ranking(model, rows)


def auc(labels: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> float | None:
    """Return the mean AUC of the groups that have both labels, weighted by their sizes. A tie counts as half."""
    table = pd.DataFrame({"label": labels, "group": groups, "score": scores})
    table["positive_rank"] = table.groupby("group")["score"].rank() * table["label"]
    sums = table.groupby("group").agg(
        size=("label", "size"), positives=("label", "sum"), ranks=("positive_rank", "sum")
    )
    sums = sums[(sums["positives"] > 0) & (sums["positives"] < sums["size"])]
    positives = sums["positives"].astype(float)
    each = (sums["ranks"] - positives * (positives + 1) / 2) / (positives * (sums["size"] - positives))
    return float(np.average(each, weights=sums["size"])) if len(sums) else None


def _score_retrieval(model: Model, rows: Sequence[Row]) -> dict[str, dict[str, Any]]:
    """Score recall by exact search. An item that is not available counts for no system."""
    ids = np.asarray(model.items.table["item_id"])[model.items.available - 1]
    available = set(ids)
    rows = [row for row in rows if available.intersection(row["clicked_ids"])]
    if not rows:
        raise InputError("No held-out click is on an available item. Do the log and the catalog use the same ids?")
    vectors = model.request_vectors([{name: row[name] for name in CONTEXT_COLUMNS} for row in rows])
    overall = [item for item in _most_clicked(model) if item in available][: DEPTHS[-1]]
    rankings = {
        "model": (ids[found].tolist() for found in dense(model.item_vectors(), vectors, DEPTHS[-1])),
        "popular": (list(dict.fromkeys([*filter(available.__contains__, _anchors(row)), *overall])) for row in rows),
    }
    systems = {}
    for name, ranked in rankings.items():
        relevant = (available.intersection(row["clicked_ids"]) for row in rows)
        recalls = [
            [len(own.intersection(found[:k])) / len(own) for k in DEPTHS]
            for found, own in zip(ranked, relevant, strict=True)
        ]
        systems[name] = {
            f"recall@{k}": fmean(values) for k, values in zip(DEPTHS, zip(*recalls, strict=True), strict=True)
        }
    return {name: scores | {"requests": len(rows)} for name, scores in systems.items()}


def _score_ranking(model: Model, rows: Sequence[Row]) -> dict[str, dict[str, Any]]:
    """Score AUC and GAUC over the items that were shown, or over all items if the log has no impressions.

    GAUC groups the items by user, or by request for an anonymous visitor.
    """

    def flat(name: str) -> np.ndarray:
        return np.array([value for row in rows for value in row[name]])

    has_impressions = "impression" in model.source.manifest["tasks"]["retrieval"]
    counted = (flat("impression_labels") == 1) | (not has_impressions)
    groups = np.array([row["user_id"] or row["request_id"] for row in rows for _ in row["item_ids"]])[counted]
    ranks = [{item: rank for rank, item in enumerate(_anchors(row), 1)} for row in rows]
    popular = np.array(
        [1 / own.get(item, np.inf) for row, own in zip(rows, ranks, strict=True) for item in row["item_ids"]]
    )

    systems: dict[str, dict[str, Any]] = {"model": {}, "popular": {}}
    for task, chances in model.chances(rows).items():
        labels = flat(f"{task}_labels")[counted]
        for name, scores in (("model", chances[counted]), ("popular", popular[counted])):
            systems[name] |= {
                f"{task}_auc": auc(labels, scores, np.zeros(len(labels))),
                f"{task}_gauc": auc(labels, scores, groups),
            }
    return {name: scores | {"requests": len({row["request_id"] for row in rows})} for name, scores in systems.items()}


def _anchors(row: Row) -> list[str]:
    return row["click_anchors"] or row["order_anchors"]


def _most_clicked(model: Model) -> list[str]:
    sample = RowStream(model.source.files("retrieval", "train"), ["clicked_ids"], "").first_rows(10 * MAX_ROWS)
    return [item for item, _ in Counter(item for row in sample for item in row["clicked_ids"]).most_common()]
