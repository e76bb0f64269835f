"""What each of a user's files holds, found before any is read in full."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from jobs.core.files import Files, first_line_of, literal_path
from jobs.core.progress import log
from jobs.files.encoding import encoding_of
from jobs.files.fields import Part
from jobs.files.layout import delimited_layout, json_layout, sheet_layout, xml_layout
from jobs.files.locate import TABLE_PREFIX, Format, Source
from sidmill.errors import InputError
from udfs.files.rows import MAX_COLUMNS, Layout, UnreadableError, past_limit, shown_path
from udfs.files.workbook import MAX_WORKBOOK_BYTES

HEAD_BYTES = 1 << 21
SAMPLE_LINES = 2_000


@dataclass(frozen=True)
class Shape:
    source: Source
    content: Layout | DataFrame

    @property
    def file(self) -> str:
        return shown_path(self.source.path)

    @property
    def columns(self) -> Sequence[str]:
        return self.content.columns


def shapes_of(
    spark: SparkSession,
    sources: Sequence[Source],
    parts: Sequence[Part],
    encoding: str | None = None,
    sheet: str | None = None,
) -> list[Shape]:
    """Find each source's shape. `parts` tell a header from the rows above it."""
    files, shapes = Files(spark), []
    for source in sources:
        file = shown_path(source.path)
        try:
            if source.is_table:
                shapes.append(Shape(source, _table(spark, source)))
            else:
                shapes.append(Shape(source, _layout(spark, files, source, parts, encoding, sheet)))
        except UnreadableError as error:
            raise error.of(file) from None
        except (AnalysisException, Py4JJavaError, PySparkException) as error:
            cause = first_line_of(error)
            raise damaged(
                file, "it breaks off or is corrupt" if re.search("FAILED_READ|EOFException", cause) else cause
            ) from None
    return shapes


def lines_of(spark: SparkSession, paths: Sequence[str]) -> DataFrame:
    """Read the column `value`, which holds the bytes between line feeds, unpacked. They need not be text."""
    # Hadoop's usual local file system looks for a checksum beside each file, and fails on a colon in its name.
    raw = {"fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem", "fs.file.impl.disable.cache": "true"}
    return spark.read.options(**raw).text([literal_path(path) for path in paths], lineSep="\n")


def damaged(file: str, cause: str) -> InputError:
    return InputError(f"Cannot read {file} ({cause[:300]}). Export or download it again.")


def _layout(
    spark: SparkSession, files: Files, source: Source, parts: Sequence[Part], encoding: str | None, sheet: str | None
) -> Layout:
    if source.format is Format.WORKBOOK:
        if files.status(source.path).size > MAX_WORKBOOK_BYTES:
            raise past_limit("{} bytes", MAX_WORKBOOK_BYTES)
        return sheet_layout(files.read(source.path, MAX_WORKBOOK_BYTES), parts, sheet)
    head = files.read(source.path, HEAD_BYTES)
    is_whole = len(head) < HEAD_BYTES
    if source.format is Format.XML:
        return xml_layout(head, is_whole=is_whole)
    if encoding is None:
        encoding = encoding_of(head if is_whole or not head.isascii() else head[:1000] + _beyond_ascii(spark, source))
        if not encoding.startswith("utf"):
            log.warning("%s seems to be %s text. If not, set ingest.encoding.", shown_path(source.path), encoding)
    if source.format is Format.JSON:
        return json_layout(head, encoding, parts, is_whole=is_whole)
    return delimited_layout(head, encoding, parts)


def _beyond_ascii(spark: SparkSession, source: Source) -> bytes:
    """Return the first lines that say anything about the encoding."""
    telling = lines_of(spark, [source.path]).where(F.col("value").rlike(r"[^\x00-\x7f]")).limit(SAMPLE_LINES)
    lines = telling.select(F.col("value").cast("binary")).toArrow().column(0).to_pylist()
    return b"\n".join(lines)


def _table(spark: SparkSession, source: Source) -> DataFrame:
    if source.format is Format.TABLE:
        table = spark.table(source.path.removeprefix(TABLE_PREFIX))
    elif source.format is Format.DELTA:
        table = spark.read.format("delta").load(source.path)
    else:
        stored = spark.read.parquet(literal_path(source.path), mergeSchema=True)
        table = _with_partitions_as_written(stored, shown_path(source.path))
    if len(table.columns) > MAX_COLUMNS:
        raise past_limit("{} columns", MAX_COLUMNS)
    return table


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
