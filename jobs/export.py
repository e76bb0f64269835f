"""The `export` command, which writes a table's current rows as one file."""

import difflib
from pkgutil import resolve_name

from pyspark.sql import DataFrame, SparkSession

from jobs.core.options import Location, RunOptions
from jobs.core.warehouse import Warehouse
from jobs.files.index_json import write_index
from jobs.files.writer import write_file
from jobs.graph import declared_tables
from schemas.semantic_ids import ITEM_SIDS
from schemas.table import Table
from sidmill.errors import InputError


def export(spark: SparkSession, options: RunOptions, table: str, to: Location) -> int:
    """Write `current_rows` to .csv, .jsonl or .parquet, or SIDs to an index.json. Return how many there are."""
    declared = _table_named(table)
    rows = current_rows(spark, options, table)
    if declared is ITEM_SIDS and str(to).lower().endswith(".json"):
        write_index(rows, str(to))
    else:
        write_file(rows, str(to), declared.export_order or declared.key)
    return rows.count()


def current_rows(spark: SparkSession, options: RunOptions, table: str) -> DataFrame:
    """Return a table without its history. With an `at`, tables that keep one are as of that time."""
    warehouse, declared = Warehouse(spark, options.warehouse), _table_named(table)
    rows = warehouse.read_version(declared, warehouse.require(declared))
    return resolve_name(declared.current_rows.function)(warehouse, options, rows) if declared.current_rows else rows


def _table_named(name: str) -> Table:
    tables = declared_tables()
    table = tables.get(name.lower().replace("-", "_"))
    if table is None:
        nearest = difflib.get_close_matches(name.lower(), tables, n=1, cutoff=0)[0]
        raise InputError(f"There is no table {name}. Did you mean {nearest}? The tables are: {', '.join(tables)}.")
    return table
