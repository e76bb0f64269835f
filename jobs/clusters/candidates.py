"""Every listing's scored candidates: all anew in a full run, and only around new listings in an increment."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pyspark import Broadcast
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from jobs.clusters.model import basis_of, counted_terms, model_from, model_row, taught, with_survey
from jobs.clusters.pairs import compared_pairs, nearest_pairs, scored_pairs
from jobs.core.changes import Change, Merge, Replace
from jobs.core.frames import from_rows, to_rows
from jobs.core.progress import log
from jobs.core.run import Run
from schemas.clusters import CLUSTER_CANDIDATES, CLUSTER_MODEL
from sidmill.matching.labels import Label
from sidmill.matching.scoring import Model
from sidmill.matching.weights import Weights

_CANDIDATE = ["other_id", "likeness", "same_seller", "seller", "other_seller", "score"]


@dataclass(frozen=True)
class Found:
    model: Broadcast[Model]
    model_row: dict[str, Any]
    candidates: DataFrame
    """The rows of `cluster_candidates`."""
    is_full_run: bool
    pairs_scored: int


@contextmanager
def find_candidates(run: Run, listings: DataFrame, labels: Sequence[Label], shards: int) -> Iterator[Found]:
    """The model is on the executors for the length of the block."""
    basis = basis_of(run.settings.clusters, labels)
    stored = to_rows(run.read(CLUSTER_MODEL).where(F.col("basis") == basis)) if run.version(CLUSTER_MODEL) else []
    found = (stored and _increment(run, listings, stored[0], shards)) or _full_run(run, listings, labels, basis, shards)
    try:
        yield found
    finally:
        found.model.destroy()


def candidate_changes(run: Run, found: Found) -> list[Change]:
    if found.is_full_run:
        model = from_rows(run.spark, CLUSTER_MODEL, [found.model_row]).coalesce(1)
        return [Replace(CLUSTER_MODEL, model), Replace(CLUSTER_CANDIDATES, found.candidates)]
    stored = run.read(CLUSTER_CANDIDATES)
    changed = found.candidates.join(stored, CLUSTER_CANDIDATES.column_names, "left_anti")
    return [Merge(CLUSTER_CANDIDATES, changed, stored.join(found.candidates, "listing_id", "left_anti"))]


def _full_run(run: Run, listings: DataFrame, labels: Sequence[Label], basis: str, shards: int) -> Found:
    settings, broadcast = run.settings.clusters, run.spark.sparkContext.broadcast
    size = listings.count()
    log.info(f"clusters: a full run on {size:,} listings")
    model = Model(counted_terms(listings, size), Weights.default())

    shared = broadcast(model)
    unmatched = listings.withColumn("is_new", ~F.col("is_given"))
    nearest = run.keep(nearest_pairs(unmatched, shared, settings.candidates, shards, is_increment=False))
    shared.destroy()
    model = with_survey(model, listings, nearest, settings.one_offer_per_seller)
    if labels:
        model = taught(model, labels, listings, nearest)
    shared = broadcast(model)
    row = model_row(model, basis, settings)
    pairs_scored = _announced(nearest)
    pairs = run.keep(compared_pairs(nearest, listings, shared, shards))
    heads = _heads(listings, nearest, settings.candidates, row["model_id"], in_full_run=True)
    return Found(
        shared, row, run.keep(_nested(heads, scored_pairs(pairs, listings, shared, shards))), True, pairs_scored
    )


def _increment(run: Run, listings: DataFrame, row: dict[str, Any], shards: int) -> Found | None:
    """None if the catalog has drifted too far from the one that the stored model was made on."""
    settings = run.settings.clusters
    # A run that was killed between two commits leaves the candidates of another model.
    stored = run.read(CLUSTER_CANDIDATES).where(F.col("model_id") == row["model_id"])
    known = listings.join(stored.select("listing_id", "in_full_run"), "listing_id", "left")
    size, original, old = known.agg(F.count("*"), F.count_if("in_full_run"), F.count("in_full_run")).collect()[0]
    if max(size, row["listings"]) - original >= settings.max_churn * row["listings"]:
        return None
    log.info(f"clusters: an increment with {size - old:,} new or changed listings")

    shared = run.spark.sparkContext.broadcast(model_from(row))
    is_unseen = F.col("in_full_run").isNull()
    marked = known.withColumn("is_new", is_unseen & ~F.col("is_given"))
    near = nearest_pairs(marked, shared, settings.candidates, shards, is_increment=True)
    bars = stored.select("listing_id", "min_cosine")
    clears_bar = F.col("cosine") >= F.coalesce("min_cosine", F.lit(0))
    nearest = run.keep(near.join(bars, "listing_id", "left").where(clears_bar).drop("min_cosine"))
    pairs_scored = _announced(nearest)

    live = stored.join(listings, "listing_id", "left_semi")
    other_ids = listings.select(F.col("listing_id").alias("other_id"))
    old_pairs = live.select("listing_id", F.inline("candidates")).drop("score").join(other_ids, "other_id", "left_semi")
    pairs = run.keep(compared_pairs(nearest, listings, shared, shards).unionByName(old_pairs))
    new_heads = _heads(known.where(is_unseen), nearest, settings.candidates, row["model_id"], in_full_run=False)
    heads = new_heads.unionByName(live.drop("candidates"))
    return Found(
        shared, row, run.keep(_nested(heads, scored_pairs(pairs, listings, shared, shards))), False, pairs_scored
    )


def _announced(nearest: DataFrame) -> int:
    count = nearest.count()
    log.info(f"clusters: scoring {count:,} pairs")
    return count


def _heads(listings: DataFrame, nearest: DataFrame, limit: int, model_id: str, *, in_full_run: bool) -> DataFrame:
    """Rows of `cluster_candidates` without their candidates."""
    last_places = nearest.where(F.col("rank") == limit)
    return listings.join(last_places, "listing_id", "left").select(
        "listing_id",
        F.lit(model_id).alias("model_id"),
        F.lit(in_full_run).alias("in_full_run"),
        F.coalesce("cosine", F.lit(0.0)).alias("min_cosine"),
    )


def _nested(heads: DataFrame, scored: DataFrame) -> DataFrame:
    lists = scored.groupBy("listing_id").agg(F.sort_array(F.collect_list(F.struct(*_CANDIDATE))).alias("candidates"))
    return heads.join(lists, "listing_id", "left").withColumn("candidates", F.coalesce("candidates", F.array()))
