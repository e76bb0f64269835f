"""One reader for every file that a user gives, whatever its format."""

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from jobs.core.files import Files, literal_path
from jobs.core.job import input_errors_from_executors
from jobs.files.fields import Part
from jobs.files.layout import delimited_layout, json_lines_layout
from jobs.files.locate import Format, Source, first_line_of, locate
from jobs.files.spreadsheet import unescape_formula
from sidmill.errors import InputError
from udfs.text_rows import ROWS_DDL, THE_REST, Layout, parse_files, shown_path, wrong_encoding

HEAD_BYTES = 1 << 20


@contextmanager
def read_rows(spark: SparkSession, path: str, parts: Sequence[Part], encoding: str = "utf-8") -> Iterator[DataFrame]:
    """The rows of a file, folder or glob, cached for the block. A file that cannot be read raises before it.

    Each field is trimmed text: empty if blank, null if the file lacks its column. The other columns are `file`,
    `line`, `raw_row`, `is_typed` (the format has numbers of its own), `problem` (null unless the row could not
    be parsed, when its fields are guesses) and `realigned_id` (another guess at such a row's first field).
    """
    files = Files(spark)
    sources = locate(files, path)
    texts = [source for source in sources if source.format in (Format.DELIMITED, Format.JSON_LINES)]
    frames = [_table_cells(spark, source, parts) for source in sources if source not in texts]
    if texts:
        frames.append(_text_cells(spark, files, texts, parts, encoding))

    names = list(dict.fromkeys(part.field for part in parts))
    rows = reduce(DataFrame.unionByName, frames).select(
        *("file", "line", "raw_row", "is_typed", "problem"),
        _field(names[0], parts, "realigned").alias("realigned_id"),
        *(_field(name, parts, "cells").alias(name) for name in names),
    )
    rows.persist()
    try:
        with input_errors_from_executors(), _damaged_files():
            row_count = rows.count()
        if not row_count:
            raise InputError(f"{path} has no rows. Give a file with a header and at least one row.")
        yield rows
    finally:
        rows.unpersist()


def _text_cells(
    spark: SparkSession, files: Files, sources: Sequence[Source], parts: Sequence[Part], encoding: str
) -> DataFrame:
    layouts = {shown_path(source.path): _layout(files, source, parts, encoding) for source in sources}
    # Hadoop's usual local file system looks for a checksum beside each file, and fails on a colon in its name.
    reader = spark.read.option("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem").option(
        "fs.file.impl.disable.cache", True
    )
    # Spark fetches and unpacks the bytes, in splits. Each file is then put in order on one task, to be parsed.
    pieces = reader.text([literal_path(source.path) for source in sources], lineSep="\n").select(
        F.col("_metadata.file_path").alias("uri"),
        F.col("_metadata.file_block_start").alias("split"),
        F.monotonically_increasing_id().alias("position"),
        F.col("value").cast("binary").alias("piece"),
    )
    in_order = pieces.repartition("uri").sortWithinPartitions("uri", "split", "position").select("uri", "piece")
    rows = in_order.mapInArrow(partial(parse_files, layouts=layouts, encoding=encoding), ROWS_DDL)
    json_files = [shown_path(source.path) for source in sources if source.format is Format.JSON_LINES]
    return rows.withColumn("is_typed", F.col("file").isin(json_files))


def _layout(files: Files, source: Source, parts: Sequence[Part], encoding: str) -> Layout:
    file = shown_path(source.path)
    try:
        head = codecs.getincrementaldecoder(encoding)().decode(files.read(source.path, HEAD_BYTES))
    except UnicodeError:
        raise wrong_encoding(file, encoding) from None
    except Py4JJavaError as error:
        raise _damaged(file, first_line_of(error)) from None
    find_layout = delimited_layout if source.format is Format.DELIMITED else json_lines_layout
    return find_layout(head.removeprefix("\ufeff"), parts, file)


def _table_cells(spark: SparkSession, source: Source, parts: Sequence[Part]) -> DataFrame:
    file = shown_path(source.path)
    try:
        if source.format is Format.DELTA:
            table = spark.read.format("delta").load(source.path)
        else:
            table = _with_partitions_as_written(spark.read.parquet(literal_path(source.path), mergeSchema=True), file)
        columns = table.schema.fields
    except (AnalysisException, Py4JJavaError) as error:
        raise _damaged(file, first_line_of(error)) from None
    positions = [part.position_in(table.columns, file) for part in parts]

    def cell(position: int | None) -> Column:
        if position == THE_REST:
            return F.to_json(
                F.struct(*(_as_text(c).alias(c.name) for at, c in enumerate(columns) if at not in positions))
            )
        return F.lit(None).cast("string") if position is None else _as_text(columns[position])

    return table.select(
        F.lit(file).alias("file"),
        F.lit(None).cast("bigint").alias("line"),
        F.to_json(F.struct("*")).alias("raw_row"),
        F.lit(None).cast("string").alias("problem"),
        F.array(*map(cell, positions)).alias("cells"),
        F.lit(None).cast("array<string>").alias("realigned"),
        F.lit(True).alias("is_typed"),
    )


def _with_partitions_as_written(table: DataFrame, root: str) -> DataFrame:
    """Spark reads the folder seller=007 as 7, and garbles the letters that pyarrow escaped in a folder's name."""

    first_file = shown_path(unquote(min(table.inputFiles(), default=""))).removeprefix(root)

    def unescaped(text: Column) -> Column:
        return F.url_decode(F.replace(text, F.lit("+"), F.lit("%2B")))

    for name in table.columns:
        if f"/{name}=" in first_file:
            folder = F.regexp_extract(unescaped(F.col("_metadata.file_path")), rf".*/\Q{name}\E=([^/]*)/", 1)
            table = table.withColumn(name, F.nullif(unescaped(folder), F.lit("__HIVE_DEFAULT_PARTITION__")))
    return table


def _as_text(column: T.StructField) -> Column:
    value = F.col("`{}`".format(column.name.replace("`", "``")))
    text = value.cast("string")
    if isinstance(column.dataType, T.ArrayType | T.MapType | T.StructType):
        text = F.to_json(value)
    elif isinstance(column.dataType, T.TimestampType):
        text = F.date_format(value, "yyyy-MM-dd HH:mm:ss.SSSSSSXXX")
    elif isinstance(column.dataType, T.DoubleType | T.FloatType):
        # pandas stores a column of ids or barcodes as floats once it has a gap.
        whole = value.try_cast("bigint")
        text = F.when(F.isnan(value), "").when(whole == value, whole.cast("string")).otherwise(text)
    return F.coalesce(text, F.lit(""))


def _field(name: str, parts: Sequence[Part], cells: str) -> Column:
    own = [(part, _trimmed(F.get(cells, at))) for at, part in enumerate(parts) if part.field == name]
    values = [value for _, value in own]
    if len(own) == 1 and not own[0][0].is_named:
        return values[0]
    if name.endswith("_id"):
        # Escaped, so that (a:b, c) and (a, b:c) stay two ids.
        joined = F.concat_ws(":", *(F.regexp_replace(F.coalesce(v, F.lit("")), r"([\\:])", r"\\$1") for v in values))
    elif own[0][0].is_named:
        joined = F.concat_ws("; ", *(F.when(v != "", F.concat(F.lit(f"{part.names[0]}: "), v)) for part, v in own))
    else:
        joined = F.concat_ws(" > " if name == "category" else " ", *(F.when(v != "", v) for v in values))
    return F.when(F.concat_ws("", *values) != "", joined).when(F.coalesce(*values).isNotNull(), "")


def _trimmed(cell: Column) -> Column:
    return unescape_formula(F.btrim(cell, F.lit(" \t\r\n\u00a0\u3000\u200b\ufeff")))


@contextmanager
def _damaged_files() -> Iterator[None]:
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        if found := re.search(r"FAILED_READ_FILE.*? reading file (\S+?)\.(?:\s|$)", str(error)):
            raise _damaged(shown_path(found[1]), "it breaks off or is corrupt") from None
        raise


def _damaged(file: str, cause: str) -> InputError:
    return InputError(f"Cannot read {file} ({cause[:300]}). Export or download it again.")
