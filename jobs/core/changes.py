"""The ways to change a table, and how each is committed to Delta."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import reduce

from delta.tables import DeltaTable
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from jobs.core.warehouse import Warehouse
from schemas.table import Table

# For each column, one value or some days.
Partitions = Mapping[str, str | datetime | Sequence[date]]


@dataclass(frozen=True)
class Replace:
    """`rows` become the whole table, or the partitions whose columns have the values in `where`."""

    table: Table
    rows: DataFrame
    where: Partitions = field(default_factory=dict)


@dataclass(frozen=True)
class Insert:
    """A merge of new rows alone. A key that the table already has fails the gate."""

    table: Table
    rows: DataFrame


@dataclass(frozen=True)
class Merge:
    """`rows` take the place of stored rows with their keys, or are added. Rows with `deleted_keys` go."""

    table: Table
    rows: DataFrame
    deleted_keys: DataFrame | None = None


Change = Replace | Insert | Merge


def in_partition(where: Partitions) -> Column:
    return reduce(Column.__and__, (F.col(name).isin(*_listed(value)) for name, value in where.items()), F.lit(True))


def commit(warehouse: Warehouse, change: Change, note: str) -> None:
    """One Delta commit that carries `note`. The caller holds the table's lock."""
    table, path = change.table, warehouse.path(change.table.name)
    warehouse.mark_format()
    if isinstance(change, Merge) and warehouse.version(table):
        with _commit_note(warehouse.spark, note):
            _merge(DeltaTable.forPath(warehouse.spark, path), change)
        return
    writer = change.rows.write.format("delta").partitionBy(*table.partition_by).option("userMetadata", note)
    if isinstance(change, Replace):
        writer = writer.mode("overwrite").option("partitionOverwriteMode", "static")
        if change.where:
            predicate = " AND ".join(
                f"`{name}` IN ({', '.join(map(_sql_literal, _listed(value)))})" for name, value in change.where.items()
            )
            writer = writer.option("replaceWhere", predicate)
    else:
        writer = writer.mode("append")
    writer.save(path)


def _merge(stored: DeltaTable, change: Merge) -> None:
    source = change.rows.withColumn("_is_deleted", F.lit(False))
    if change.deleted_keys is not None:
        source = source.unionByName(change.deleted_keys.withColumn("_is_deleted", F.lit(True)), True)
    same_key = " AND ".join(f"stored.`{name}` = changed.`{name}`" for name in change.table.key)
    values: dict[str, str | Column] = {f"`{name}`": f"changed.`{name}`" for name in change.table.column_names}
    (
        stored.alias("stored")
        .merge(source.alias("changed"), same_key)
        .whenMatchedDelete("changed._is_deleted")
        .whenMatchedUpdate(set=values)
        .whenNotMatchedInsert("NOT changed._is_deleted", values)
        .execute()
    )


def _listed(value: str | datetime | Sequence[date]) -> Sequence[str | date]:
    return [value] if isinstance(value, str | datetime) else value


def _sql_literal(value: str | date) -> str:
    # `replaceWhere` takes no parameters. In hexadecimal, a user's path cannot end the string early.
    if isinstance(value, date):
        return f"{'TIMESTAMP' if isinstance(value, datetime) else 'DATE'} '{value.isoformat()}'"
    return f"CAST(X'{value.encode().hex()}' AS STRING)"


@contextmanager
def _commit_note(spark: SparkSession, note: str) -> Iterator[None]:
    """MERGE takes its note from the session alone."""
    key = "spark.databricks.delta.commitInfo.userMetadata"
    before = spark.conf.get(key, None)
    spark.conf.set(key, note)
    try:
        yield
    finally:
        if before is None:
            spark.conf.unset(key)
        else:
            spark.conf.set(key, before)
