"""`export onepiece`: both modes' rows, the items' features, and the context that serving needs."""

from datetime import UTC, date, datetime, time, timedelta
from os import PathLike

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from conf.onepiece import ContextSettings
from jobs.ads.history import live_ads
from jobs.core.frames import cached, to_rows
from jobs.core.options import RunOptions
from jobs.core.warehouse import Warehouse
from jobs.ingest.times import EARLIEST
from jobs.registry import Registry
from jobs.sids import live_sids
from jobs.training_sets.folder import NewFolder, new_folder, tables_of_last_run
from jobs.training_tables.onepiece import days, onepiece_tables, tasks_of
from jobs.training_tables.onepiece.context import preference_anchors, query_contexts, with_history
from jobs.training_tables.onepiece.requests import REQUEST, credited_events, searched_events, staged
from schemas.clusters import PRODUCT_CLUSTERS
from schemas.inputs import ADS, EVENTS, ITEMS, USERS
from schemas.onepiece import ONEPIECE_DAYS, TRAIN_ONEPIECE_RANKING, TRAIN_ONEPIECE_RETRIEVAL
from schemas.semantic_ids import ITEM_SIDS
from sidmill.errors import NotReadyError
from sidmill.kinds.onepiece import ONEPIECE
from sidmill.training.folders import SPLITS

MODES = {"retrieval": TRAIN_ONEPIECE_RETRIEVAL, "ranking": TRAIN_ONEPIECE_RANKING}


def export_onepiece_set(spark: SparkSession, options: RunOptions, to: str | PathLike[str]) -> dict[str, int]:
    """Days that are not final yet stay out."""
    warehouse = Warehouse(spark, options.warehouse)
    tables, run = tables_of_last_run(warehouse, options, onepiece_tables, ONEPIECE_DAYS)
    settings = run.settings.context
    built = [
        row
        for row in to_rows(tables[ONEPIECE_DAYS].orderBy("day"))
        if row["contents"] and row["day"] >= EARLIEST.date()
    ]
    trained = [row["day"] for row in built if row["split"] == "train"][-options.settings.context.export_days :]
    if not trained:
        raise NotReadyError(
            f"No day of the log is final yet: that takes {settings.attribution_days} day(s) after its end. "
            f"Run `{options.command('training-tables')}` again then."
        )
    supports = {name for row in built for name in row["contents"]}
    events = staged(days.until(warehouse.read(EVENTS), run.at))
    version = Registry.read(warehouse).active()

    with new_folder(warehouse.files, str(to), ONEPIECE.data) as folder:
        for mode, table in MODES.items():
            for split in SPLITS:
                rows = tables[table].where((F.col("split") == split) & (F.col("day") >= F.lit(trained[0])))
                folder.add(mode, split, rows, table.key)
        seen = events.where(F.col("day") >= F.lit(trained[0] - timedelta(settings.lookback_days)))
        folder.add("items", "items", _item_features(warehouse, seen, version, run.at), ["item_id"])
        tomorrow = built[-1]["day"] + timedelta(1)
        _add_serving_context(folder, warehouse, events, tomorrow, settings, days.opening_type(supports))
        folder.manifest = {
            "tasks": tasks_of(supports),
            "has_negatives": bool(supports & {"candidate", "impression"} or warehouse.version(ITEMS)),
            "last_train_day": str(trained[-1]),
            "tokenizer_version": version,
            "context": settings.model_dump(include={"history_length", "anchors", "group_size"}),
            "built_from": run.input_numbers,
        }
    return folder.rows


def _item_features(warehouse: Warehouse, events: DataFrame, version: str | None, at: datetime) -> DataFrame:
    """An item that only the log names has its id alone. Where there is a catalog, such an item is not for sale."""
    catalog = warehouse.read(ITEMS).select("item_id", "title", "category", "brand", "seller_id", "price", "available")
    bids = live_ads(warehouse.read(ADS), at).groupBy("item_id").agg(F.max("bid").alias("bid"))
    return (
        catalog.join(events.select("item_id").distinct(), "item_id", "full")
        .fillna({"available": warehouse.version(ITEMS) is None})
        .join(warehouse.read(PRODUCT_CLUSTERS).select("item_id", "cluster_id"), "item_id", "left")
        .join(live_sids(warehouse.read(ITEM_SIDS), version or "").select("item_id", "codes"), "item_id", "left")
        .join(bids, "item_id", "left")
    )


def _add_serving_context(
    folder: NewFolder,
    warehouse: Warehouse,
    events: DataFrame,
    day: date,
    settings: ContextSettings,
    opening_type: str | None,
) -> None:
    """Add what a request at the start of `day` would see, for every user and query."""
    recent = events.where(F.col("day") >= F.lit(min(days.context_days([day], settings))))
    attributes = warehouse.read(USERS).withColumnRenamed("attributes", "user_attributes")
    users = attributes.join(recent.select("user_id").dropna().distinct(), "user_id", "full")
    asking = users.withColumns(
        {"request_id": F.col("user_id"), "request_time": F.lit(datetime.combine(day, time(), UTC))}
    )
    folder.add("users", "users", with_history(asking, recent, settings).drop(*REQUEST), ["user_id"])

    credited = credited_events(recent, searched_events(recent, settings, opening_type), settings, opening_type)
    with cached(credited):
        asked = credited.select(F.lit(day).alias("day"), "query").distinct()
        contexts = query_contexts(credited, preference_anchors(credited, asked, settings), asked, settings)
        folder.add("queries", "queries", contexts.drop("day"), ["query"])
