"""Credits each event of a log, however partial, to the request that led to it."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from conf.onepiece import ContextSettings
from jobs.ingest.times import utc_day
from jobs.ingest.verdicts import row_hash
from schemas.inputs import EVENT_TYPES
from sidmill.prompts import normalise_query
from udfs.columns import over_distinct

CANDIDATE, IMPRESSION, CLICK, CART, ORDER = range(len(EVENT_TYPES))
REQUEST = ["request_id", "request_time"]
DAY_MICROS = 86_400 * 10**6
_CREDITED = [*REQUEST, "user_id", "query", "item_id", "stage", "day", "time"]


def staged(events: DataFrame) -> DataFrame:
    """Return the item events, with their type as a `stage` of the funnel and their `time` in microseconds."""
    stage = F.array_position(F.lit(list(EVENT_TYPES)), F.col("event_type")).cast("int") - 1
    return events.where(F.isnotnull("item_id")).withColumns({"stage": stage, "time": F.unix_micros("event_time")})


def searched_events(events: DataFrame, settings: ContextSettings, opening_type: str | None) -> DataFrame:
    """Return the staged events that identify their own request, each with that request.

    Such an event has a request id, or has a query and is no cart or order, or is of the `opening_type`.
    """
    has_id = F.isnotnull("request_id")
    own = events.where(
        ~_is_loose(opening_type) & (has_id | F.isnotnull("query") | (F.col("event_type") == F.lit(opening_type)))
    )
    asked = _with_asking_time(own, settings)
    # Events form one request by their request id, or else by user and query. Their time must be equal too if they lack
    # a user or a query, or if the log gives their request time.
    is_exact = F.isnull("user_id") | F.isnull("query") | F.col("is_timed")
    derived = row_hash(["user_id", "query", F.when(is_exact, F.col("asked")).alias("asked")])
    streams = asked.withColumn("stream", F.coalesce("request_id", F.substring(derived, 1, 24)))

    in_order = Window.partitionBy("stream").orderBy("asked")
    longest_pause = F.when(has_id, _window(settings)).otherwise(settings.session_minutes * 60 * 10**6)
    pause = F.col("asked") - F.lag("asked").over(in_order)
    opened = streams.withColumn("opening", F.when(F.isnull(pause) | (pause > longest_pause), F.col("asked")))
    started = opened.withColumn("start", F.max("opening").over(in_order))

    # An event that lacks its user or query takes the one that its request has shown so far.
    so_far = Window.partitionBy("stream", "start").orderBy("time")
    known = {name: F.coalesce(name, F.min(name).over(so_far)) for name in ("user_id", "query")}
    named = started.withColumns(known | {"request_id": F.col("stream"), "request_time": F.timestamp_micros("start")})
    return named.where(F.col("time") - F.col("start") <= _window(settings)).select(*_CREDITED)


def credited_events(
    events: DataFrame, searched: DataFrame, settings: ContextSettings, opening_type: str | None
) -> DataFrame:
    """Return `searched` together with the carts and orders that name no request, each credited to one.

    Such a cart or order goes to the user's last request in which the item was clicked, or else shown. Failing that, it
    is a request of its own if it has a query.
    """
    loose = _with_asking_time(events.where(_is_loose(opening_type)), settings).drop(*REQUEST)
    touches = searched.where(F.col("stage") >= IMPRESSION).join(loose, ["user_id", "item_id"], "left_semi")
    touch = F.struct("time", F.unix_micros("request_time").alias("start"), "request_id", "query")
    together = loose.unionByName(touches.select("user_id", "item_id", "time", "stage", touch.alias("touch")), True)
    # Anonymous visitors have no touches. Partitioning their events by time keeps them from all landing in one task.
    before = Window.partitionBy("user_id", "item_id", F.when(F.isnull("user_id"), F.col("time"))).orderBy("time")

    def last_touch(least_stage: int) -> Column:
        last = F.max(F.when(F.col("stage") >= least_stage, F.col("touch"))).over(before)
        return F.when(F.col("time") - last["start"] <= _window(settings), last)

    matched = together.withColumn("led_by", F.coalesce(last_touch(CLICK), last_touch(IMPRESSION))).where(
        F.isnull("touch")
    )
    is_led = F.isnotnull("led_by")
    alone = F.substring(row_hash(["user_id", "query", F.col("asked").alias("bought")]), 1, 24)
    placed = matched.where(is_led | F.isnotnull("query")).withColumns(
        {
            "request_id": F.coalesce("led_by.request_id", alone),
            "request_time": F.timestamp_micros(F.coalesce("led_by.start", "asked")),
            "query": F.when(is_led, F.col("led_by.query")).otherwise(F.col("query")),
        }
    )
    return searched.unionByName(placed.select(*_CREDITED)).fillna({"query": ""})


def requests_of(credited: DataFrame, settings: ContextSettings) -> DataFrame:
    """Return one row for each request, with its `items` and the furthest `stage` of each, furthest first."""
    firsts = [F.min(F.when(F.col(name) != "", F.struct("time", name))).alias(name) for name in ("user_id", "query")]
    items = credited.groupBy(*REQUEST, "item_id").agg(F.max("stage").alias("stage"), *firsts)
    entry = F.struct(
        (-F.col("stage")).alias("first"), shuffle_order(F.col("item_id"), settings).alias("order"), "item_id", "stage"
    )
    return (
        items.groupBy(*REQUEST)
        .agg(
            F.slice(F.sort_array(F.collect_list(entry)), 1, settings.max_request_items).alias("items"),
            F.min("user_id")["user_id"].alias("user_id"),
            F.coalesce(F.min("query")["query"], F.lit("")).alias("query"),
        )
        .withColumn("day", utc_day(F.col("request_time")))
    )


def shuffle_order(value: Column, settings: ContextSettings) -> Column:
    """Return a hash of `value` that is random within a request, and the same in every run."""
    return F.xxhash64(F.lit(settings.seed), "request_id", "request_time", value)


def _is_loose(opening_type: str | None) -> Column:
    return F.isnull("request_id") & (F.col("stage") >= CART) & ~F.col("event_type").eqNullSafe(F.lit(opening_type))


def _with_asking_time(events: DataFrame, settings: ContextSettings) -> DataFrame:
    """Normalise the query, and add the time at which it was `asked`.

    That is the log's request time, or the event's own time if the request time is missing, after the event or too long
    before it. `is_timed` says whether the request time was used.
    """
    given = F.unix_micros("request_time")
    is_timed = F.coalesce((F.col("time") - given).between(0, _window(settings)), F.lit(False))
    query = F.nullif(over_distinct(normalise_query, "string")("query"), F.lit(""))
    return events.withColumns(
        {"query": query, "is_timed": is_timed, "asked": F.when(is_timed, given).otherwise(F.col("time"))}
    )


def _window(settings: ContextSettings) -> int:
    return settings.attribution_days * DAY_MICROS
