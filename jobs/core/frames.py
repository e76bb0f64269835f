"""Small tables between the driver and Spark. Both ways go through Arrow, which keeps times in UTC."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, cast

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructField, StructType

from schemas.table import Table


@cache
def spark_schema(table: Table) -> StructType:
    """Every field is nullable, as the gate refuses nulls with better messages than Delta."""
    fields = cast(StructType, StructType.fromDDL(table.ddl)).fields
    described = zip(fields, table.columns, strict=True)
    return StructType([StructField(f.name, f.dataType, True, {"comment": c.description}) for f, c in described])


def from_rows(spark: SparkSession, table: Table, rows: Iterable[Mapping[str, Any]] = ()) -> DataFrame:
    schema = spark_schema(table)
    return spark.createDataFrame(pa.Table.from_pylist(list(rows), to_arrow_schema(schema)), schema)


@contextmanager
def cached(rows: DataFrame) -> Iterator[DataFrame]:
    try:
        yield rows.persist()
    finally:
        rows.unpersist()


def to_rows(bounded: DataFrame) -> list[dict[str, Any]]:
    return bounded.toArrow().to_pylist()


def sql_over(text: str, tables: Mapping[str, DataFrame], **parameters: str) -> DataFrame:
    """Run a SELECT on named frames. They get their names inside the query alone, so the caller's own views are safe."""
    named = ", ".join(f"{table} AS (SELECT * FROM {{{table}}})" for table in tables)
    spark = next(iter(tables.values())).sparkSession
    return spark.sql(f"WITH {named} {text}", None, **parameters, **tables)
