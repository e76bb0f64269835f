"""The `export` command, which writes a table's current rows as one file."""

import difflib
import re
from pkgutil import resolve_name

from pyspark.sql import DataFrame, SparkSession

from jobs.core.files import Files, literal_path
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
    _refuse_to_overwrite(spark, str(to))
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


def _refuse_to_overwrite(spark: SparkSession, path: str) -> None:
    """An earlier export is known by its start: all the columns of some table, or the first entry of an index.json."""
    files = Files(spark)
    if not files.exists(path) or files.status(path).is_folder or not (head := files.read(path, 1 << 20)):
        return
    names: list[str] = re.findall(r"\w+", head.partition(b"\n")[0].decode(errors="replace"))
    if head.startswith(b"PAR1"):
        names = spark.read.parquet(literal_path(files.qualified(path))).columns
    is_index = re.match(rb'\{\n(\}|".*":\["<a_\d)', head)
    if not (is_index or any(_is_export_of(table, names) for table in declared_tables().values())):
        raise InputError(f"{path} is not an earlier export, and would be overwritten. Move it, or give another --to.")


def _is_export_of(table: Table, names: list[str]) -> bool:
    """Columns are added at a table's end, so an older release's export may lack the last two."""
    return set(table.column_names[: max(len(table.columns) - 2, 4)]) <= set(names)


def _table_named(name: str) -> Table:
    tables = declared_tables()
    table = tables.get(name.lower().replace("-", "_"))
    if table is None:
        nearest = difflib.get_close_matches(name.lower(), tables, n=1, cutoff=0)[0]
        raise InputError(f"There is no table {name}. Did you mean {nearest}? The tables are: {', '.join(tables)}.")
    return table
