"""Reads a column of prices, where `1,299` depends on the file that it is in."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from jobs.ingest.values import price_digits, read_with_comma, read_with_point
from sidmill.errors import InputError


def with_amounts(rows: DataFrame, decimal_mark: str | None, column: str = "price") -> DataFrame:
    """Add `amount`: the number in `column`, or null. Refuses a price that nothing settles."""
    readings = rows.withColumn("digits", price_digits(F.col(column))).withColumns(
        {"by_point": read_with_point(F.col("digits")), "by_comma": read_with_comma(F.col("digits"))}
    )
    uses_comma = (
        F.col("file").isin(_files_with_comma(readings, column)) if decimal_mark is None else F.lit(decimal_mark == ",")
    )
    amount = F.when(uses_comma, F.coalesce("by_comma", "by_point")).otherwise(F.coalesce("by_point", "by_comma"))
    return readings.withColumn("amount", amount).drop("digits", "by_point", "by_comma")


def _files_with_comma(readings: DataFrame, column: str) -> list[str]:
    """Among the files with a price that reads two ways, those whose other prices have a decimal comma."""
    point, comma = F.col("by_point"), F.col("by_comma")
    is_typed_number = F.col("is_typed") & F.col(column).rlike(r"^\d+\.\d+$")
    evidence = (
        readings.where(F.col("problem").isNull())
        .groupBy("file")
        .agg(
            F.bool_or(point.isNotNull() & comma.isNull()).alias("has_point"),
            F.bool_or(comma.isNotNull() & point.isNull()).alias("has_comma"),
            F.bool_and(F.when(point != comma, is_typed_number)).alias("are_typed"),
            F.min(F.when(point != comma, F.struct("line", column))).alias("unclear"),
        )
    )
    in_doubt = evidence.where(F.col("unclear").isNotNull()).orderBy("file").collect()
    for file in in_doubt:
        if file.has_point == file.has_comma and (file.has_comma or not file.are_typed):
            place = f"line {file.unclear.line} of {file.file}" if file.unclear.line else file.file
            raise InputError(
                f"The {column} {file.unclear[column]!r} in {place} can be read two ways. Say which mark is the "
                "decimal one: --set ingest.decimal_mark=. or --set ingest.decimal_mark=,"
            )
    return [file.file for file in in_doubt if file.has_comma]
