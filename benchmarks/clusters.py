"""Measure the `clusters` job on real Spark and Delta.

python -m benchmarks.clusters DATA quality|splink|increments [--sets NAME ...]
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import SparkSession

from benchmarks.clusters_data import SETS, WITH_PART_NUMBERS, pairwise_score, read_set
from benchmarks.clusters_splink import splink_scores
from conf.loading import load_settings
from jobs.clusters import clusters
from jobs.clusters.review import write_review
from jobs.core.options import RunOptions
from jobs.core.session import start_spark
from jobs.core.warehouse import Warehouse
from jobs.ingest import ingest
from schemas.clusters import PRODUCT_CLUSTERS

SELLER_RULE = "clusters.one_offer_per_seller=true"
REVIEW_ROUNDS = (250, 250)


class Trial:
    """A warehouse in a temporary folder, and the last catalog that went into it."""

    def __init__(self, spark: SparkSession, folder: Path) -> None:
        self.spark, self.folder = spark, folder
        self.products: dict[str, str] = {}

    def options(self, *overrides: str) -> RunOptions:
        return RunOptions(self.folder / "warehouse", settings=load_settings(None, overrides))

    def ingest(self, items: pd.DataFrame) -> None:
        self.products = dict(zip(items["item_id"], items["product_id"], strict=True))
        items.drop(columns=["product_id", "source"]).to_csv(self.folder / "catalog.csv", index=False)
        ingest(self.spark, self.options(), catalog=self.folder / "catalog.csv")

    def cluster(self, *overrides: str, labels: Path | None = None) -> dict[str, Any]:
        started = time.monotonic()
        counts = clusters(self.spark, self.options(*overrides), labels=labels).counts
        return counts | {"seconds": round(time.monotonic() - started)}

    def answer_review(self, pairs: int) -> tuple[Path, list[tuple[str, str]]]:
        """Write a review file and answer it from the truth file. Return its path and its pairs."""
        path = self.folder / "review.csv"
        write_review(self.spark, self.options(SELLER_RULE), path, pairs)
        review = pd.read_csv(path, dtype=str)
        review["same"] = review["item_id_a"].map(self.products) == review["item_id_b"].map(self.products)
        review.to_csv(path, index=False)
        return path, list(zip(review["item_id_a"], review["item_id_b"], strict=True))

    def score(self, left_out: list[tuple[str, str]] | None = None) -> tuple[float, float, float]:
        rows = Warehouse(self.spark, self.options().warehouse).read(PRODUCT_CLUSTERS).toArrow().to_pandas()
        return pairwise_score(rows.set_index("item_id")["cluster_id"].to_dict(), self.products, left_out or [])


@contextmanager
def trial_on(items: pd.DataFrame) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(start_spark(), Path(folder))
        trial.ingest(items)
        yield trial


def show(name: str, system: str, score: tuple[float, float, float], note: str = "") -> None:
    print("{:20} {:28} P {:.3f}  R {:.3f}  F1 {:.3f}  {}".format(name, system, *score, note), flush=True)


def quality(name: str, items: pd.DataFrame) -> None:
    with trial_on(items) as trial:
        for system, overrides in (("Defaults", []), ("Seller rule", [SELLER_RULE])):
            seconds = trial.cluster(*overrides)["seconds"]
            show(name, system, trial.score(), f"{seconds} s")
        labelled = []
        for pairs in REVIEW_ROUNDS:
            path, answered = trial.answer_review(pairs)
            labelled += answered
            trial.cluster(SELLER_RULE, labels=path)
        show(name, f"Seller rule and {len(labelled)} labels", trial.score(labelled))
    splink(name, items)


def splink(name: str, items: pd.DataFrame) -> None:
    try:
        for system, score in splink_scores(items).items():
            show(name, system, score)
    except ModuleNotFoundError as missing:
        print(f"{name:20} Splink was left out, as {missing.name} is not installed")


def increments(name: str, items: pd.DataFrame) -> None:
    """Compare ten increments with a run from scratch. Each adds 1% of the offers and deletes another 0.5%."""
    draw = np.random.default_rng(0).integers(200, size=len(items))
    snapshots = [items[(draw >= 20 - 2 * step) & (draw < 200 - step)] for step in range(11)]
    with trial_on(snapshots[0]) as trial:
        first, later = trial.cluster(), []
        for snapshot in snapshots[1:]:
            trial.ingest(snapshot)
            later.append(trial.cluster())
        most = max(counts["pairs_scored"] for counts in later) / first["pairs_scored"]
        full_runs = sum(counts["is_full_run"] for counts in later)
        show(name, "After ten increments", trial.score(), f"{full_runs} ran in full; each scored at most {most:.1%}")
    with trial_on(snapshots[-1]) as trial:
        trial.cluster()
        show(name, "From scratch", trial.score())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("measure", nargs="?", default="quality", choices=["quality", "splink", "increments"])
    parser.add_argument("--sets", nargs="+", default=SETS, choices=[*SETS, WITH_PART_NUMBERS])
    arguments = parser.parse_args()
    measure = {"quality": quality, "splink": splink, "increments": increments}[arguments.measure]
    for name in arguments.sets:
        measure(name, read_set(arguments.data, name))


if __name__ == "__main__":
    main()
