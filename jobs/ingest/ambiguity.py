"""Settles a value that reads two ways, such as `1,299` or `03/04/2026`, by the other values of its file."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sidmill.errors import InputError


def files_read_the_second_way(cells: DataFrame, what: str, advice: str) -> list[str]:
    """Among the files with a value that reads two ways, return those whose other values read only the second way.

    `cells` has `file`, `line`, `text`, the readings `first` and `second`, and `is_typed` for a value that its format
    settles the first way. A file that nothing settles is refused.
    """
    first, second = F.col("first"), F.col("second")
    evidence = cells.groupBy("file").agg(
        F.bool_or(first.isNotNull() & second.isNull()).alias("has_first"),
        F.bool_or(second.isNotNull() & first.isNull()).alias("has_second"),
        F.bool_and(F.when(first != second, F.col("is_typed"))).alias("are_typed"),
        F.min(F.when(first != second, F.struct("line", "text"))).alias("unclear"),
    )
    in_doubt = evidence.where(F.col("unclear").isNotNull()).orderBy("file").collect()
    for file in in_doubt:
        if file.has_first == file.has_second and (file.has_second or not file.are_typed):
            place = f"line {file.unclear.line} of {file.file}" if file.unclear.line else file.file
            raise InputError(f"The {what} {file.unclear.text!r} in {place} can be read two ways. {advice}")
    return [file.file for file in in_doubt if file.has_second]
