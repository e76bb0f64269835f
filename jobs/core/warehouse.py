"""A folder of Delta tables: its format version, its tables' versions, and its locks."""

import json
import re
import uuid
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pydantic import BaseModel, ValidationError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from jobs.core.files import Files, first_line_of, refuse_mistyped
from jobs.core.frames import from_rows, sql_over, to_rows
from jobs.core.locking import Locks
from jobs.core.session import DELTA_EXTENSION, any_version_readable, noting
from schemas.table import Table
from sidmill.errors import InputError, NotReadyError, UnavailableError
from sidmill.storage import is_uri

FORMAT_VERSION = 2
MARKER, OUTCOMES = "_sidmill.json", "_outcomes"
# These are Delta's names for commits that change no row.
_UPKEEP = ("ADD COLUMNS", "CHANGE COLUMN", "CHANGE COLUMNS", "OPTIMIZE", "VACUUM START", "VACUUM END")
# A commit whose note has this entry stands for that earlier version, or with null for the time before the table.
SAME_AS = "same_as"

Model = TypeVar("Model", bound=BaseModel)
_commit_infos: dict[tuple[str, int], dict[str, Any]] = {}


@dataclass(frozen=True)
class Version:
    """A table's rows at some time. Compaction leaves it equal, so that it makes no job stale."""

    number: int
    """The number of the commit that last changed the rows."""
    written_ms: int
    """The time in that commit, which tells a table from one that was deleted and built up to the same number."""
    snapshot: int = field(compare=False, repr=False)
    """The number of the commit to read, since an earlier one's files may have been vacuumed."""
    noted: int = field(default=0, compare=False, repr=False)
    """The number of the commit whose note describes this version."""


Pinned = Mapping[Table, Version]


class Warehouse:
    """A folder of tables. Opening one writes nothing."""

    def __init__(self, spark: SparkSession, location: str) -> None:
        self.files = Files(spark)
        if DELTA_EXTENSION not in str(spark.conf.get("spark.sql.extensions", "")):
            raise InputError(f"This SparkSession has no Delta. Start it with spark.sql.extensions={DELTA_EXTENSION}.")
        if not location or re.match(r"(?i)(https?|s?ftp|har):/", location):
            raise InputError(f"The warehouse must be a folder on a disk or in a Hadoop file system, not {location!r}.")
        self.spark = spark
        self.location = location
        try:
            refuse_mistyped(location)
            self.root = self.files.qualified(
                location if is_uri(location) else f"file:{Path(location).absolute()}"
            ).rstrip("/")
            is_file = self.files.exists(self.path("")) and not self.files.status(self.path("")).is_folder
        except Py4JJavaError as error:
            if not re.search("AccessDenied|AccessControl|NoAuthWithAWS|UnknownStore", cause := first_line_of(error)):
                raise UnavailableError(f"Cannot reach {location}: {cause}") from None
            settings = f"spark.hadoop.fs.{re.sub('^s3$', 's3a', location.partition(':')[0])}.*"
            raise InputError(f"Cannot open {location}. Check the address and {settings}: {cause}") from None
        self.locks = Locks(spark, self.files, self.path("_locks"), self._fence)
        if is_file:
            raise InputError(f"The warehouse {location} is a file. Give a folder with --warehouse.")
        if (found := self.format_version()) and found > FORMAT_VERSION:
            raise InputError(f"{location} has format {found}, from a newer release. Upgrade sidmill to open it.")

    def format_version(self) -> int | None:
        """Return the format that the warehouse is stored in, or None if nothing has been written to it."""
        if not self.files.exists(self.path(MARKER)):
            return None
        try:
            return int(json.loads(self.files.read(self.path(MARKER)))["format_version"])
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"{self.location}/{MARKER} is damaged. Restore it, or make it read "
                f'{{"format_version": N}}, where N is {FORMAT_VERSION} if the folder has a _state.json and else 1.'
            ) from None

    def read_model(self, model: type[Model], name: str) -> Model:
        """Read one of the warehouse's own JSON files."""
        try:
            return model.model_validate_json(self.files.read(self.path(name)))
        except ValidationError:
            raise InputError(f"{self.location}/{name} is damaged. Restore it from a backup.") from None

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def scratch(self, main_table: Table) -> str:
        return self.path(f"_scratch/{main_table.name}")

    def version(self, table: Table) -> Version | None:
        """Find the table's version without a Spark job. Return None if it was never made, or if that was undone."""
        newest = self.newest_commit(table)
        return None if newest is None else self._last_change(table, newest)

    def newest_commit(self, table: Table) -> int | None:
        log_folder = self.path(f"{table.name}/_delta_log")
        if not self.files.exists(log_folder):
            return None
        try:
            number = json.loads(self.files.read(f"{log_folder}/_last_checkpoint"))["version"]
        except (FileNotFoundError, Py4JJavaError, ValueError):
            # A young table has no such file, a kill can leave it half written, and a writer may be replacing it.
            names = (file.name.removesuffix(".json") for file in self.files.children(log_folder))
            number = max((int(name) for name in names if name.isdecimal()), default=None)
        if number is None:
            return None
        while self.files.exists(self._commit_file(table, number + 1)):
            number += 1
        return number

    def require(self, table: Table) -> Version:
        version = self.version(table)
        if version is None:
            raise NotReadyError(f"The warehouse {self.location} has no {table.name} yet. Run `{table.made_by}` first.")
        return version

    def read(self, table: Table) -> DataFrame:
        """Read the table as it is now, or no rows if it does not exist."""
        return self.read_version(table, self.version(table))

    def read_version(self, table: Table, version: Version | None) -> DataFrame:
        """A column that was declared after this version was written has its backfill."""
        if version is None:
            return from_rows(self.spark, table)
        rows = self.read_as_stored(table, version.snapshot)
        missing = [column for column in table.columns if column.name not in rows.columns]
        backfills = {column.name: F.expr(column.backfill).cast(column.type) for column in missing}
        return rows.withColumns(backfills).select(*table.column_names) if missing else rows

    def query(self, text: str, tables: Pinned) -> list[dict[str, Any]]:
        """Return the few rows of a SELECT that names these tables. Its SQL must suit both Spark and DataFusion."""
        frames = {table.name: self.read_version(table, version) for table, version in tables.items()}
        return to_rows(sql_over(text, frames))

    def read_as_stored(self, table: Table, commit: int) -> DataFrame:
        with any_version_readable(self.spark):
            return self.spark.read.format("delta").option("versionAsOf", commit).load(self.path(table.name))

    def is_readable(self, table: Table, version: Version | None) -> bool:
        """Tell whether a version's files and its commit have outlasted every vacuum."""
        try:
            needed = set(self.read_version(table, version).inputFiles()) - set(self.read(table).inputFiles())
            self.commit_note(table, version)
        except (Py4JJavaError, PySparkException):
            return False
        return all(self.files.exists(unquote(file)) for file in needed)

    def commit_note(self, table: Table, version: Version | None) -> dict[str, Any]:
        """Return what the run behind a version noted in its commit. Another tool's commit has no note."""
        note = _parsed_note(self._commit_info(table, version.noted)) if version else {}
        return {name: value for name, value in note.items() if name != SAME_AS}

    def locked(self, tables: Iterable[Table | str], *, gives_way: bool = False) -> AbstractContextManager[None]:
        return self.locks.holding(tables, gives_way=gives_way)

    def alter(self, table: Table, clause: str) -> None:
        self.spark.sql(f"ALTER TABLE delta.`{self.path(table.name).replace('`', '``')}` {clause}")

    def confirm_lock(self, name: str) -> None:
        if lock := self.locks.held.get(name):
            lock.confirm()

    def mark_format(self) -> None:
        self.files.write(self.path(MARKER), json.dumps({"format_version": FORMAT_VERSION}).encode())

    def _commit_file(self, table: Table, number: int) -> str:
        return self.path(f"{table.name}/_delta_log/{number:020d}.json")

    def _fence(self, table: Table) -> None:
        """Make Delta refuse the commit of a writer that began before now, as it does after any change of metadata."""
        if self.newest_commit(table) is not None:
            version = self.version(table)
            with noting(self.spark, standing_for(version, self.commit_note(table, version))):
                self.alter(table, f"SET TBLPROPERTIES ('sidmill.lease' = '{uuid.uuid4().hex}')")

    def _last_change(self, table: Table, snapshot: int) -> Version | None:
        number = snapshot
        while True:
            info = self._commit_info(table, number)
            if SAME_AS in (note := _parsed_note(info)):
                return note[SAME_AS] and Version(note[SAME_AS][0], note[SAME_AS][1], snapshot, number)
            if not (info.get("operation") in _UPKEEP and self.files.exists(self._commit_file(table, number - 1))):
                return Version(number, info["timestamp"], snapshot, number)
            number -= 1

    def _commit_info(self, table: Table, number: int) -> dict[str, Any]:
        """A commit's own timestamp survives a copy of the warehouse. Its file's time serves if it has none."""
        path = self._commit_file(table, number)
        modified_ms = self.files.status(path).modified_ms
        if (path, modified_ms) not in _commit_infos:
            info = {"timestamp": modified_ms}
            with suppress(ValueError):
                info |= json.loads(self.files.read(path, 1 << 16).partition(b"\n")[0]).get("commitInfo", {})
            _commit_infos[path, modified_ms] = info
        return _commit_infos[path, modified_ms]


def standing_for(version: Version | None, note: dict[str, Any]) -> str:
    """Return the note of a commit that jobs are to take for `version`, so that it makes none of them stale."""
    return json.dumps(note | {SAME_AS: version and [version.number, version.written_ms]})


def _parsed_note(commit_info: dict[str, Any]) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(note := json.loads(commit_info.get("userMetadata", "")), dict):
            return note
    return {}
