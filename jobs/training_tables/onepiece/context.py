"""Builds the context known just before a request: the user's history, and the query's anchors and popularity."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from conf.onepiece import ContextSettings
from jobs.ingest.times import utc_day
from jobs.training_tables.onepiece.requests import CLICK, DAY_MICROS, IMPRESSION, ORDER, REQUEST
from schemas.inputs import EVENT_TYPES

ANCHOR_STAGES = (IMPRESSION, CLICK, ORDER)


def with_history(requests: DataFrame, events: DataFrame, settings: ContextSettings) -> DataFrame:
    """Add the `history_*` columns, from the staged events strictly before each request.

    A user's events are numbered and cut into blocks as long as a history. A request reads two blocks, so the cost of a
    very active user, such as a robot, grows with their events and not with the square of them.
    """
    length = settings.history_length
    acts = events.where((F.col("stage") >= CLICK) & F.isnotnull("user_id")).select(
        "user_id", "time", "stage", "item_id"
    )
    asks = requests.where(F.isnotnull("user_id")).select(
        "user_id", *REQUEST, F.unix_micros("request_time").alias("time")
    )
    in_order = Window.partitionBy("user_id").orderBy("time", F.asc_nulls_first("stage"), "item_id")
    so_far = F.count("stage").over(in_order.rowsBetween(Window.unboundedPreceding, Window.currentRow))
    numbered = (
        acts.unionByName(asks, True)
        .withColumn("seen", so_far)
        .withColumn("block", F.floor((F.col("seen") - 1) / length))
    )

    # A block also holds the one before it, so that one group of rows serves each request.
    is_act = F.isnotnull("stage")
    blocks = F.when(is_act, F.array("block", F.col("block") + 1)).otherwise(F.array("block"))
    act, ask = F.struct("seen", "time", "stage", "item_id"), F.struct("seen", "time", *REQUEST)
    grouped = (
        numbered.withColumn("block", F.explode(blocks))
        .groupBy("user_id", "block")
        .agg(
            F.sort_array(F.collect_list(F.when(is_act, act))).alias("acts"),
            F.collect_list(F.when(~is_act, ask)).alias("asks"),
        )
    )
    seen, time = F.col("seen"), F.col("time")
    history = F.filter(
        "acts",
        lambda past: (
            past["seen"].between(seen - length + 1, seen) & (time - past["time"] <= settings.lookback_days * DAY_MICROS)
        ),
    )
    histories = (
        grouped.select("acts", F.inline("asks"))
        .withColumn("history", history)
        .select(
            *REQUEST,
            F.col("history.item_id").alias("history_ids"),
            F.transform("history", lambda past: F.get(F.lit(list(EVENT_TYPES)), past["stage"])).alias("history_types"),
            F.transform("history", lambda past: time - past["time"]).alias("history_ages"),
        )
    )
    return _with_empty_lists(
        requests.join(histories, REQUEST, "left"), ["history_ids", "history_types", "history_ages"]
    )


def preference_anchors(credited: DataFrame, asked: DataFrame, settings: ContextSettings) -> DataFrame:
    """Return the top items of each anchor stage over the lookback, for each (day, query) that is `asked`.

    Events are counted by day first, so that the cost of a head query grows with its items and not with its events.
    """
    daily = credited.where(F.col("stage").isin(*ANCHOR_STAGES)).groupBy("query", "day", "stage", "item_id").count()
    totals = (
        _for_later_days(daily, asked, settings)
        .groupBy("day", "query", "stage", "item_id")
        .agg(F.sum("count").alias("events"))
    )
    by_count = Window.partitionBy("day", "query", "stage").orderBy(F.desc("events"), "item_id")
    ranked = totals.withColumn("rank", F.row_number().over(by_count)).where(F.col("rank") <= settings.anchors)
    return ranked.withColumn("kind", F.get(F.lit(list(EVENT_TYPES)), "stage")).drop("stage")


def query_contexts(credited: DataFrame, anchors: DataFrame, asked: DataFrame, settings: ContextSettings) -> DataFrame:
    """Return each (day, query) that is `asked`, with its popularity and its three lists of anchors."""
    # A request counts once an event of its own day shows it, so that no later event changes an earlier day.
    on_its_day = credited.where(F.col("day") == utc_day(F.col("request_time")))
    daily = on_its_day.select("query", "day", *REQUEST).distinct().groupBy("query", "day").count()
    popularity = (
        _for_later_days(daily, asked, settings).groupBy("day", "query").agg(F.sum("count").alias("query_popularity"))
    )

    kinds = [EVENT_TYPES[stage] for stage in ANCHOR_STAGES]
    ranked = {
        kind: F.sort_array(F.collect_list(F.when(F.col("kind") == kind, F.struct("rank", "item_id")))) for kind in kinds
    }
    lists = anchors.groupBy("day", "query").agg(
        *(items["item_id"].alias(f"{kind}_anchors") for kind, items in ranked.items())
    )
    joined = asked.join(popularity, ["day", "query"], "left").join(lists, ["day", "query"], "left")
    return _with_empty_lists(joined.fillna({"query_popularity": 0}), [f"{kind}_anchors" for kind in kinds])


def _for_later_days(daily: DataFrame, asked: DataFrame, settings: ContextSettings) -> DataFrame:
    """Repeat each row for every later day of the lookback on which its query is asked, with that as its `day`."""
    days_asked = asked.groupBy("query").agg(F.collect_list("day").alias("days"))
    later = F.filter("days", lambda day: F.datediff(day, F.col("day")).between(1, settings.lookback_days))
    return daily.join(days_asked, "query").withColumn("day", F.explode(later)).drop("days")


def _with_empty_lists(rows: DataFrame, names: list[str]) -> DataFrame:
    return rows.withColumns({name: F.coalesce(name, F.array().cast(rows.schema[name].dataType)) for name in names})
