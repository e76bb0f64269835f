"""Writes rows as one file, which appears whole or not at all."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath

from pyspark.sql import Column, DataFrame, DataFrameWriter
from pyspark.sql import functions as F
from pyspark.sql import types as T

from jobs.core.files import Files
from jobs.files.spreadsheet import escape_formula
from sidmill.errors import InputError

SUFFIXES = (".csv", ".jsonl", ".parquet")
UNFINISHED_PREFIX = ".sidmill-"
_UTC_TIMES = {"timeZone": "UTC", "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX"}


def write_file(rows: DataFrame, path: str, order_by: Sequence[str | Column] = ()) -> None:
    """Write in the format of the suffix. In CSV, arrays are JSON, and no text can run as a formula."""
    suffix = writable_suffix(path)
    in_order = rows.repartition(1).sortWithinPartitions(*order_by) if order_by else rows.repartition(1)
    if suffix == ".csv":
        writer = in_order.select(*map(_as_cell, rows.schema)).write.options(header=True, escape='"', emptyValue="")
        writer.options(ignoreLeadingWhiteSpace=False, ignoreTrailingWhiteSpace=False).format("csv")
    elif suffix == ".jsonl":
        writer = in_order.write.format("json").option("ignoreNullFields", False)
    else:
        writer = in_order.write.format("parquet")
    _save_as_one(Files(rows.sparkSession), writer.options(**_UTC_TIMES), path)


def writable_suffix(path: str) -> str:
    suffix = PurePosixPath(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"Cannot tell the format of {path}. End its name in one of {', '.join(SUFFIXES)}.")
    return suffix


def write_lines(lines: DataFrame, path: str) -> None:
    """Write one column of text, which must be in one partition."""
    _save_as_one(Files(lines.sparkSession), lines.write.format("text"), path)


@contextmanager
def folder_beside(files: Files, path: str) -> Iterator[str]:
    """Yield a hidden folder to build in, from which a rename reaches `path`. It is gone after the block."""
    unfinished = f"{files.qualified(path).rpartition('/')[0]}/{UNFINISHED_PREFIX}{uuid.uuid4().hex}"
    if not files.make_folder(unfinished):
        raise InputError(f"Cannot write to the folder of {path}. Choose another place.")
    try:
        yield unfinished
    finally:
        files.delete(unfinished)


def _save_as_one(files: Files, writer: DataFrameWriter, path: str) -> None:
    if files.exists(path) and files.status(path).is_folder:
        raise InputError(f"{path} is a folder. Give the name of a file.")
    with folder_beside(files, path) as unfinished:
        writer.save(unfinished, mode="overwrite")
        (part,) = files.walk(files.status(unfinished))
        files.move(part.path, files.qualified(path))


def _as_cell(column: T.StructField) -> Column:
    value = F.col(column.name)
    if isinstance(column.dataType, T.ArrayType | T.MapType | T.StructType):
        value = F.to_json(value)
    elif isinstance(column.dataType, T.StringType):
        value = escape_formula(value)
    return value.alias(column.name)
