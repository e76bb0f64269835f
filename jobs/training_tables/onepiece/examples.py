"""Turns requests with their context into the rows of retrieval and of ranking."""

import math
from collections.abc import Set

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from conf.onepiece import ContextSettings
from jobs.training_tables.onepiece.requests import CANDIDATE, CLICK, IMPRESSION, REQUEST, shuffle_order
from schemas.inputs import EVENT_TYPES

ITEMS_PER_POOL = 100_000


def with_drawn_items(requests: DataFrame, items: DataFrame, settings: ContextSettings, supports: Set[str]) -> DataFrame:
    """Add `drawn`, the sampled negatives of each request with a click.

    They are other items of the clicked item's category and, if the log has no candidates, of the whole catalog. Items
    are numbered within sampling pools, one for each category and some for the whole catalog. A draw is a pool and a
    number in it.
    """
    catalog_pools = math.ceil(items.count() / ITEMS_PER_POOL) if "candidate" not in supports else 0

    def catalog_pool(value: Column) -> Column:
        return F.pmod(value, F.lit(catalog_pools)).cast("string") if catalog_pools else F.lit(None).cast("string")

    category_pool = F.concat(F.lit("category "), "category")
    placed = items.select(
        "item_id", F.explode(F.array(category_pool, catalog_pool(F.xxhash64("item_id")))).alias("pool")
    ).dropna()
    numbered = placed.withColumn("number", F.row_number().over(Window.partitionBy("pool").orderBy("item_id")) - 1)

    best = F.get("items", 0)
    clicked = requests.where(best["stage"] >= CLICK).select(*REQUEST, best["item_id"].alias("item_id"))
    draws = (
        clicked.join(items.select("item_id", "category"), "item_id", "left")
        .withColumn("draw", F.explode(F.sequence(F.lit(1), F.lit(settings.negatives))))
        .withColumn("pool", F.explode(F.array(category_pool, catalog_pool(shuffle_order(-F.col("draw"), settings)))))
        .join(placed.groupBy("pool").count(), "pool")
        .withColumn("number", F.pmod(shuffle_order(F.struct("draw", "pool"), settings), "count").cast("int"))
    )
    drawn = (
        draws.drop("item_id")
        .join(numbered, ["pool", "number"])
        .groupBy(*REQUEST)
        .agg(F.sort_array(F.collect_set("item_id")).alias("drawn"))
    )
    others = F.array_except(F.coalesce("drawn", F.array().cast("array<string>")), F.col("items.item_id"))
    return requests.join(drawn, REQUEST, "left").withColumn("drawn", others)


def retrieval_rows(requests: DataFrame, settings: ContextSettings) -> DataFrame:
    def ids_at(lowest: int, highest: int) -> Column:
        return F.filter("items", lambda item: item["stage"].between(lowest, highest))["item_id"]

    labelled = requests.withColumns(
        {
            "clicked_ids": ids_at(CLICK, len(EVENT_TYPES)),
            "shown_ids": ids_at(IMPRESSION, IMPRESSION),
            "negative_ids": F.concat(F.slice(ids_at(CANDIDATE, CANDIDATE), 1, settings.negatives), "drawn"),
        }
    )
    return labelled.where(F.size("clicked_ids") > 0)


def ranking_rows(requests: DataFrame, settings: ContextSettings, supports: Set[str]) -> DataFrame:
    """Return each request's items in shuffled groups, with a label for each stage.

    If the log has neither candidates nor impressions, the drawn items are the negatives.
    """

    def entry(item_id: Column, stage: Column) -> Column:
        return F.struct(shuffle_order(item_id, settings).alias("order"), item_id.alias("item_id"), stage.alias("stage"))

    entries = F.transform("items", lambda item: entry(item["item_id"], item["stage"]))
    if not supports & {"candidate", "impression"}:
        entries = F.concat(entries, F.transform("drawn", lambda item_id: entry(item_id, F.lit(CANDIDATE))))
    size = settings.group_size
    grouped = (
        requests.withColumn("shuffled", F.sort_array(entries))
        .withColumn("group", F.explode(F.sequence(F.lit(0), F.floor((F.size("shuffled") - 1) / size).cast("int"))))
        .withColumn("members", F.slice("shuffled", F.col("group") * size + 1, size))
    )

    def reached(stage: int) -> Column:
        return F.transform("members", lambda item: (item["stage"] >= stage).cast("int"))

    labels = {f"{name}_labels": reached(stage) for stage, name in enumerate(EVENT_TYPES) if stage > CANDIDATE}
    return grouped.withColumns({"item_ids": F.col("members.item_id"), **labels})
