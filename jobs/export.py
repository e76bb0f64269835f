"""The `export` command: a table's current rows as one file."""

import difflib
from datetime import datetime
from os import PathLike

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from jobs.ads.history import ads_as_of, vocabulary_at, with_content_hash
from jobs.ads.published import PublishedHour
from jobs.core.options import RunOptions
from jobs.core.warehouse import Warehouse
from jobs.embed import chosen_encoder, with_content
from jobs.files.index_json import write_index
from jobs.files.writer import write_file
from jobs.registry import Registry
from jobs.sids import live_sids
from schemas import TABLES
from schemas.ad_index import AD_LABELS, INT_ABS_INDEX, INTENT_VOCABULARY, UNLABELLED_ADS
from schemas.inputs import ADS, EVENTS, ITEMS, REJECTED_ROWS
from schemas.logs import QUALITY_RESULTS, RUNS
from schemas.semantic_ids import ITEM_EMBEDDINGS, ITEM_SIDS, SID_DIAGNOSTICS
from schemas.table import Table
from sidmill.errors import InputError

_ORDER = {
    AD_LABELS: ["ad_id", "intent"],
    EVENTS: ["event_time", "event_id"],
    ITEM_EMBEDDINGS: ["item_id"],
    ITEM_SIDS: ["item_id"],
    QUALITY_RESULTS: ["at", "job", "table_name", "check_name"],
    REJECTED_ROWS: ["at", "file", "line", "raw_row"],
    RUNS: ["finished_at"],
}


def export(spark: SparkSession, options: RunOptions, table: str, to: str | PathLike[str]) -> int:
    """Write `current_rows` to .csv, .jsonl or .parquet, or SIDs to an index.json. Returns how many there are."""
    declared = _table_named(table)
    rows = current_rows(spark, options, table)
    if declared is ITEM_SIDS and str(to).lower().endswith(".json"):
        write_index(rows, str(to))
    else:
        write_file(rows, str(to), _ORDER.get(declared, declared.key))
    return rows.count()


def current_rows(spark: SparkSession, options: RunOptions, table: str) -> DataFrame:
    """A table without its history. With an `at`, tables that keep one are as of that time."""
    warehouse, declared = Warehouse(spark, options.warehouse), _table_named(table)
    as_of = options.given_at
    rows = warehouse.read_version(declared, warehouse.require(declared))
    if declared is ITEM_SIDS:
        return live_sids(rows, _version_with_sids(warehouse, options, rows, as_of), as_of)
    if declared is ITEM_EMBEDDINGS:
        encoder = chosen_encoder(options.settings.embed, Registry.read(warehouse))
        contents = with_content(warehouse.read(ITEMS), encoder).select("item_id", "content_hash")
        vectors = rows.where(F.col("model") == encoder.id)
        if vectors.isEmpty():
            raise InputError(f"There are no embeddings from {encoder.model}. Give the embed settings that made them.")
        return contents.join(vectors, "content_hash").select("item_id", *declared.column_names)
    if declared is ADS:
        return ads_as_of(rows, as_of)
    if declared is INTENT_VOCABULARY:
        return vocabulary_at(rows, as_of)[1]
    if declared in (INT_ABS_INDEX, UNLABELLED_ADS):
        return PublishedHour.at(warehouse, as_of).of_hour(rows)
    if declared is AD_LABELS:
        labels = PublishedHour.at(warehouse, as_of).labels(rows, warehouse.read(INTENT_VOCABULARY))
        ads = with_content_hash(ads_as_of(warehouse.read(ADS), as_of)).select("ad_id", "content_hash")
        return ads.join(labels, "content_hash").select("*", F.inline("keys")).select("ad_id", *declared.column_names)
    if declared is SID_DIAGNOSTICS:
        known = rows if as_of is None else rows.where(F.col("at") <= F.lit(as_of))
        return known.join(known.agg(F.max("at").alias("at")), "at", "left_semi")
    return rows


def _version_with_sids(warehouse: Warehouse, options: RunOptions, item_sids: DataFrame, as_of: datetime | None) -> str:
    registry = Registry.read(warehouse)
    version = registry.active(as_of)
    if as_of and version in registry.retired():
        raise InputError(f"{version} was active then. `maintain` has since retired it, and removed its SIDs.")
    if version and item_sids.where(F.col("tokenizer_version") == version).isEmpty():
        raise InputError(f"The active tokenizer {version} has no SIDs yet. Run `{options.command('sids')}` first.")
    return version or ""


def _table_named(name: str) -> Table:
    table = TABLES.get(name.lower().replace("-", "_"))
    if table is None:
        nearest = difflib.get_close_matches(name.lower(), TABLES, n=1, cutoff=0)[0]
        raise InputError(f"There is no table {name}. Did you mean {nearest}? The tables are: {', '.join(TABLES)}.")
    return table
