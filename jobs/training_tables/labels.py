"""Which labels are positive, and which split a query is in. Every training table gets both from here."""

from datetime import datetime
from functools import lru_cache, partial

from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from conf.semantic_ids import TrainingSettings
from jobs.core.frames import to_rows
from jobs.core.run import Run
from jobs.core.warehouse import Version, Warehouse
from jobs.ingest.scales import with_scales
from jobs.ingest.times import EARLIEST, FAR_FUTURE
from schemas.inputs import EVENTS
from sidmill.prompts import split_of
from udfs.columns import over_values


def judged_labels(labels: DataFrame, events: DataFrame, at: datetime, settings: TrainingSettings) -> DataFrame:
    """Give the labels `weight` and `split`, and add a positive one for each unjudged pair chosen by `at`."""
    chosen = events.where(is_choice() & (F.col("event_time") <= F.lit(at))).select("query", "item_id").dropna()
    counted = chosen.groupBy("query", "item_id").agg(F.count("*").alias("choices"))
    both = with_weights(labels, settings.min_relevance).join(counted, ["query", "item_id"], "full")
    weighted = both.withColumn("weight", F.when(F.isnull("relevance"), 1.0).otherwise(F.col("weight")))
    return with_click_weights(weighted).withColumn("split", split_by("query", settings))


def with_click_weights(labels: DataFrame) -> DataFrame:
    """Scale each positive `weight` by the pair's clicks, which are the file's `clicks` or the log's `choices`.

    A query's items weigh in proportion to their clicks. Its total grows only with the square root of its clicks, so
    that a few head queries do not drown all others.
    """
    # The file's counts often come from the very log that was ingested too.
    seen = F.greatest("clicks", "choices")
    is_never_clicked = F.isnull("relevance") & seen.eqNullSafe(0)
    clicks = F.when(F.isnotnull("weight") & ~is_never_clicked, F.greatest(seen, F.lit(1)))
    mean_clicks = F.avg(clicks).over(Window.partitionBy("query"))
    return labels.withColumn("weight", F.col("weight") * clicks / F.sqrt(mean_clicks)).drop("choices")


def is_choice() -> Column:
    return F.col("event_type").isin("click", "cart", "order")


def split_by(text: str, settings: TrainingSettings) -> Column:
    split = partial(split_of, test_share=settings.test_share, validation_share=settings.validation_share)
    return over_values(split, "string")(text)


def with_weights(labels: DataFrame, min_relevance: float | None) -> DataFrame:
    """Add `weight`: from 0.5 to 1 for a positive label, and null for a lower one."""
    relevance, low, high = F.col("relevance"), F.col("scale_low"), F.col("scale_high")
    threshold = (low + high) / 2
    if min_relevance is not None:
        # A threshold above 1 was meant for graded labels, and would turn every yes of a yes-or-no file into a no.
        is_binary = (low >= 0) & (high == 1)
        threshold = F.when(is_binary & F.lit(min_relevance > 1), threshold).otherwise(min_relevance)
    graded = F.when(high > threshold, 0.5 + 0.5 * (relevance - threshold) / (high - threshold)).otherwise(1.0)
    return with_scales(labels).withColumn(
        "weight", F.when(relevance.isNull(), 1.0).when(relevance >= threshold, graded)
    )


def log_horizon(run: Run) -> str | None:
    """Return how far into the log this run sees. A later run that sees no further has nothing new to do."""
    if not (version := run.version(EVENTS)):
        return None
    return min(run.at, _newest_event(run.spark, run.warehouse.root, version) or run.at).isoformat()


@lru_cache(maxsize=1)
def _newest_event(spark: SparkSession, root: str, version: Version) -> datetime | None:
    events = Warehouse(spark, root).read_version(EVENTS, version)
    # The days are in the files' names, so only the last day's rows are read.
    dated = events.where(F.col("day").between(F.lit(EARLIEST.date()), F.lit(FAR_FUTURE.date())))
    last_day = events.where(F.col("day") == F.lit(dated.agg(F.max("day")).collect()[0][0]))
    return to_rows(last_day.agg(F.max("event_time").alias("newest")))[0]["newest"]
