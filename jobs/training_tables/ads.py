"""The examples of the ad labeller and of the GDR model."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from jobs.ads.history import TEXT_COLUMNS, ads_as_of, distinct_texts, with_content_hash
from jobs.ads.published import PublishedHour
from jobs.core.job import job
from jobs.core.results import Line
from jobs.core.run import Run
from jobs.training_tables.labels import is_choice, log_horizon, split_by
from jobs.training_tables.result import TrainingRows, publish_examples
from schemas.ad_index import AD_INDEX_HOURS, AD_LABELS, INTENT_VOCABULARY
from schemas.ad_training import AD_TRAINING_TABLES, TRAIN_AD_SFT, TRAIN_DPO, TRAIN_GDR
from schemas.inputs import ADS, EVENTS
from sidmill.ads.keys import key_text
from sidmill.ads.labeler import short_prompt
from sidmill.prompts import key_prompt, normalise_query
from udfs.columns import over_distinct, over_values


class AdTables(TrainingRows):
    rate_of = "ad_sft_rows"
    ad_sft_rows: int
    dpo_rows: int | None = None
    gdr_rows: int | None = None
    ad_events_without_keys: int = 0

    def lines(self, is_unchanged: bool) -> Iterator[Line]:
        yield from super().lines(is_unchanged)
        if self.ad_events_without_keys:
            yield "", f"ad events left out: {self.ad_events_without_keys:,} of ads that are unknown or have no labels"


def ad_events(events: DataFrame, at: datetime) -> DataFrame:
    """Return the impressions and clicks of ads up to `at`, with the query in its normal form."""
    seen = events.where((F.col("event_type") != "candidate") & (F.col("event_time") <= F.lit(at)))
    return seen.dropna(subset=["ad_id", "query"]).withColumn("query", over_distinct(normalise_query, "string")("query"))


def with_text_then(events: DataFrame, ads: DataFrame) -> DataFrame:
    """Add the `content_hash` that the ad had when it was shown. Its first version also serves the time before."""
    in_order = Window.partitionBy("ad_id").orderBy("valid_from")
    since = F.when(F.row_number().over(in_order) > 1, F.col("valid_from"))
    versions = with_content_hash(ads).select(
        F.col("ad_id").alias("id"),
        "content_hash",
        since.alias("since"),
        F.lead("valid_from").over(in_order).alias("until"),
    )
    time = F.col("event_time")
    was_shown = (F.isnull("since") | (time >= F.col("since"))) & (F.isnull("until") | (time < F.col("until")))
    return events.join(versions, (F.col("ad_id") == F.col("id")) & was_shown, "left")


def key_totals(events: DataFrame, keys: DataFrame) -> DataFrame:
    """Sum up each query and key. Summing comes first, or a key of two ads could be both clicked and unclicked."""
    sums = [F.sum("clicks").alias("clicks"), F.bool_or("is_clicked").alias("is_clicked"), F.sum("spend").alias("spend")]
    counted = events.withColumns(
        {
            "clicks": (F.col("event_type") == "click").cast("bigint"),
            "is_clicked": is_choice(),
            # Decimals add up the same in any order.
            "spend": F.coalesce(F.col("spend").try_cast("decimal(28,8)"), F.lit(0)),
        }
    )
    per_text = counted.groupBy("query", "content_hash").agg(*sums)
    return (
        per_text.join(keys.select("content_hash", "key").distinct(), "content_hash").groupBy("query", "key").agg(*sums)
    )


def gdr_rows(totals: DataFrame, max_keys: int) -> DataFrame:
    """Return one row for each query with a click."""
    by_value = Window.partitionBy("query", "is_clicked").orderBy(
        F.desc("spend"), F.desc("clicks"), F.xxhash64("query", "key"), "key"
    )
    ranked = totals.withColumn("rank", F.row_number().over(by_value)).where(F.col("rank") <= max_keys)
    is_reserved = ~F.col("is_clicked") & (F.col("rank") <= max(1, max_keys // 4))
    by_claim = Window.partitionBy("query").orderBy(~is_reserved, ~F.col("is_clicked"), "rank")
    kept = ranked.withColumn("claim", F.row_number().over(by_claim)).where(F.col("claim") <= max_keys)
    entry = F.struct(-F.col("spend"), ~F.col("is_clicked"), "rank", "key", "is_clicked", "clicks", "spend")
    grouped = kept.groupBy("query").agg(F.sort_array(F.collect_list(entry)).alias("entries"))
    labels = F.col("entries.is_clicked").cast("array<int>")
    return grouped.where(F.array_contains(labels, 1)).select(
        "query",
        F.col("entries.key").alias("keys"),
        labels.alias("labels"),
        labels.alias("generation_mask"),
        F.col("entries.clicks").alias("clicks"),
        F.col("entries.spend").cast("array<double>").alias("spend"),
    )


def dpo_rows(gdr: DataFrame, max_pairs: int) -> DataFrame:
    """Prefer a clicked key to one with less spend, or to an unclicked one with as much. Pairs are sampled by hash."""
    entries = F.arrays_zip("keys", "labels", "spend")

    def beaten_by(winner: Column) -> Column:
        def loses(other: Column) -> Column:
            return F.struct(other["spend"], other["labels"]) < F.struct(winner["spend"], winner["labels"])

        def pair(loser: Column) -> Column:
            order = F.xxhash64("query", winner["keys"], loser["keys"])
            return F.struct(order.alias("order"), winner["keys"].alias("chosen"), loser["keys"].alias("rejected"))

        return F.transform(F.filter(entries, loses), pair)

    pairs = F.flatten(F.transform(F.filter(entries, lambda entry: entry["labels"] == 1), beaten_by))
    return gdr.select("*", F.inline(F.slice(F.sort_array(pairs), 1, max_pairs)))


def _parameters(run: Run) -> dict[str, object]:
    hour = PublishedHour.at(run.warehouse, None).row
    return {"labels": [hour["labeler"], hour["vocabulary_version"]], "horizon": log_horizon(run)}


@job(
    name="training-tables",
    scope="ads",
    reads=[ADS, AD_LABELS, INTENT_VOCABULARY],
    may_read=[EVENTS],
    writes=AD_TRAINING_TABLES,
    settings=["training", "labeler.max_ad_chars"],
    cadence="daily",
    parameters=_parameters,
    is_wanted=lambda warehouse, _: bool(warehouse.version(AD_INDEX_HOURS)),
)
def ad_tables(run: Run) -> AdTables:
    """`train_gdr` and `train_dpo` need a log."""
    settings, ads, hour = run.settings.training, run.read(ADS), PublishedHour.at(run.warehouse, None)
    labels = hour.labels(run.read(AD_LABELS), run.read(INTENT_VOCABULARY)).select("content_hash", F.inline("keys"))
    keys = run.keep(labels.withColumn("key", over_values(key_text, "string")("intent", "abstract")))

    prompt = over_values(partial(short_prompt, max_chars=run.settings.labeler.max_ad_chars), "string")(*TEXT_COLUMNS)
    # A key that stands in for a bad reply is not the labeller's own, and teaches nothing.
    scored = keys.where(~F.col("is_repaired")).groupBy("content_hash", "key").agg(F.max("score").alias("score"))
    share = F.try_divide("score", F.sum("score").over(Window.partitionBy("content_hash")))
    examples = scored.withColumn("weight", F.coalesce(share, F.lit(1.0))).join(
        distinct_texts(with_content_hash(ads_as_of(ads, run.at))), "content_hash"
    )
    tables = {
        TRAIN_AD_SFT: examples.withColumns(
            {"prompt": prompt, "completion": F.col("key"), "split": split_by("title", settings)}
        )
    }
    counts = {}
    if run.version(EVENTS):
        events = with_text_then(ad_events(run.read(EVENTS), run.at), ads)
        asked = {
            "prompt": over_values(partial(key_prompt, max_chars=settings.max_prompt_chars), "string")("query"),
            "split": split_by("query", settings),
        }
        gdr = run.keep(gdr_rows(key_totals(events, keys), settings.max_keys_per_query).withColumns(asked))
        tables |= {TRAIN_DPO: dpo_rows(gdr, settings.max_pairs_per_query), TRAIN_GDR: gdr}
        counts["ad_events_without_keys"] = events.join(keys, "content_hash", "left_anti").count()

    return AdTables(**publish_examples(run, tables), **counts)
