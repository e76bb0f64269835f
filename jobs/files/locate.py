"""From a file, a folder or a glob to the things that Spark can read."""

from dataclasses import dataclass
from enum import Enum
from pathlib import PurePosixPath

from py4j.protocol import Py4JJavaError
from pyspark.errors import IllegalArgumentException

from jobs.core.files import Files, FileStatus
from sidmill.errors import InputError
from udfs.text_rows import shown_path


class Format(Enum):
    DELIMITED = "csv"
    JSON_LINES = "jsonl"
    PARQUET = "parquet"
    DELTA = "delta"


_BY_SUFFIX = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], Format.DELIMITED),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], Format.JSON_LINES),
    **dict.fromkeys([".parquet", ".pq"], Format.PARQUET),
}
_READABLE = "CSV, TSV, JSON Lines, Parquet or Delta"


@dataclass(frozen=True)
class Source:
    path: str
    format: Format


def locate(files: Files, path: str) -> list[Source]:
    """Each text file, Parquet file or folder, and Delta table under `path`. None is passed over in silence."""
    try:
        # A name such as "export [1].csv" is a file first, and a glob only if there is no such file.
        matches = [files.status(path)] if files.exists(path) else files.glob(path)
        sources = [source for match in matches for source in _sources(files, match)]
    except (IllegalArgumentException, Py4JJavaError) as error:
        raise InputError(f"Cannot open {path!r}: {first_line_of(error)}") from None
    if not matches:
        raise InputError(f"No file or folder at {path}. Check the path.")
    if not sources:
        raise InputError(f"{path} is empty. Give a file with a header and at least one row.")
    return sources


def first_line_of(error: Exception) -> str:
    return str(getattr(error, "java_exception", error)).strip().splitlines()[0]


def _sources(files: Files, match: FileStatus) -> list[Source]:
    if match.is_folder and files.exists(f"{match.path}/_delta_log"):
        return [Source(match.path, Format.DELTA)]
    if not match.is_folder and match.name.startswith((".", "_")):
        if match.size:
            raise InputError(f"Spark passes over names that start with . or _. Rename {shown_path(match.path)}.")
        return []
    sources = [Source(file.path, _format(file)) for file in files.walk(match) if file.size]
    if match.is_folder and {source.format for source in sources} == {Format.PARQUET}:
        # As one table, so that folders such as brand=Acme give their column.
        return [Source(match.path, Format.PARQUET)]
    return sources


def _format(file: FileStatus) -> Format:
    suffix = PurePosixPath(file.name.lower().removesuffix(".gz")).suffix
    if suffix not in _BY_SUFFIX:
        raise InputError(
            f"The name of {shown_path(file.path)} is not that of {_READABLE}. Save it as one of those, "
            "or leave it out with a glob such as 'folder/*.csv'."
        )
    return _BY_SUFFIX[suffix]
