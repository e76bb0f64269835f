"""A folder of Delta tables: its format version, its tables' versions, and its locks."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import DataFrame, SparkSession

from jobs.core.files import Files, first_line_of
from jobs.core.frames import from_rows
from jobs.core.locks import DiskLock, Lease, Lock
from jobs.core.progress import log
from jobs.core.session import DELTA_EXTENSION
from schemas.table import Table
from sidmill.errors import InputError, NotReadyError

FORMAT_VERSION = 1
MARKER = "_sidmill.json"
# Delta's names for commits that change no row.
_UPKEEP = ("OPTIMIZE", "VACUUM START", "VACUUM END")

_commit_infos: dict[tuple[str, int], dict[str, Any]] = {}


@dataclass(frozen=True)
class Version:
    """A table's rows at some time. Compaction leaves it equal, so that it makes no job stale."""

    number: int
    """Of the commit that last changed the rows."""
    written_ms: int
    """Tells a table from one that was deleted and built again up to the same number."""
    snapshot: int = field(compare=False, repr=False)
    """Of the commit to read. An earlier one's files may have been vacuumed."""


class Warehouse:
    """Opening one writes nothing."""

    def __init__(self, spark: SparkSession, location: str) -> None:
        if DELTA_EXTENSION not in str(spark.conf.get("spark.sql.extensions", "")):
            raise InputError(f"This SparkSession has no Delta. Start it with spark.sql.extensions={DELTA_EXTENSION}.")
        if not location or ("://" in location and not location.startswith(("file://", "s3a://"))):
            raise InputError(f"The warehouse must be a folder on a disk, or s3a://BUCKET/FOLDER, not {location!r}.")
        self.spark = spark
        self.location = location
        self.files = Files(spark)
        self._held: dict[str, Lock] = {}
        try:
            is_uri = location.startswith(("file:", "s3a://"))
            self.root = self.files.qualified(location if is_uri else f"file:{Path(location).absolute()}").rstrip("/")
            is_file = self.files.exists(self.path("")) and not self.files.status(self.path("")).is_folder
        except Py4JJavaError as error:
            if not re.search("AccessDenied|NoAuthWithAWS|UnknownStore", cause := first_line_of(error)):
                raise
            raise InputError(f"Cannot open {location}. Check the bucket and spark.hadoop.fs.s3a.*: {cause}") from None
        if is_file:
            raise InputError(f"The warehouse {location} is a file. Give a folder with --warehouse.")
        if self.files.exists(self.path(MARKER)):
            found = json.loads(self.files.read(self.path(MARKER)))["format_version"]
            if found > FORMAT_VERSION:
                raise InputError(f"{location} has format {found}, from a newer release. Upgrade sidmill to open it.")

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def scratch(self, main_table: Table) -> str:
        return self.path(f"_scratch/{main_table.name}")

    def version(self, table: Table) -> Version | None:
        """The newest commit, found without a Spark job. None if the table does not exist."""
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
        return self._last_change(table, number)

    def require(self, table: Table) -> Version:
        version = self.version(table)
        if version is None:
            raise NotReadyError(f"The warehouse {self.location} has no {table.name} yet. Run `{table.made_by}` first.")
        return version

    def read(self, table: Table) -> DataFrame:
        """The table as it is now, or no rows if it does not exist."""
        return self.read_version(table, self.version(table))

    def read_version(self, table: Table, version: Version | None) -> DataFrame:
        if version is None:
            return from_rows(self.spark, table)
        return self.spark.read.format("delta").option("versionAsOf", version.snapshot).load(self.path(table.name))

    def commit_note(self, table: Table, version: Version) -> str | None:
        """The `userMetadata` of a commit."""
        return _commit_info(self.files, self._commit_file(table, version.number), version.written_ms).get(
            "userMetadata"
        )

    @contextmanager
    def locked(self, tables: Iterable[Table]) -> Iterator[None]:
        """Be the one writer of these tables, after any other. The locks of a killed process free themselves."""
        with ExitStack() as held:
            # One order for everyone, so that no two jobs wait for each other.
            for name in sorted(table.name for table in tables):
                lock = self._lock(name)
                if not lock.acquire(2):
                    log.info("Waiting for another job that is writing %s", name)
                    while not lock.acquire(3600):
                        log.info("Still waiting for %s", name)
                held.callback(lock.release)
                self._held[name] = lock
                held.callback(self._held.pop, name)
            yield

    def confirm_lock(self, table: Table) -> None:
        if lock := self._held.get(table.name):
            lock.confirm()

    def mark_format(self) -> None:
        if not self.files.exists(self.path(MARKER)):
            self.files.write(self.path(MARKER), json.dumps({"format_version": FORMAT_VERSION}).encode())

    def _commit_file(self, table: Table, number: int) -> str:
        return self.path(f"{table.name}/_delta_log/{number:020d}.json")

    def _lock(self, name: str) -> Lock:
        if not self.root.startswith("file:"):
            return Lease(self.files, self.path(f"_locks/{name}"))
        try:
            return DiskLock(Path(self.path(f"_locks/{name}.lock").removeprefix("file:")))
        except OSError as error:
            raise InputError(f"Cannot write to {self.location}: {error.strerror}. Give another --warehouse.") from None

    def _last_change(self, table: Table, snapshot: int) -> Version:
        number = snapshot
        while True:
            path = self._commit_file(table, number)
            written_ms = self.files.status(path).modified_ms
            is_upkeep = _commit_info(self.files, path, written_ms).get("operation") in _UPKEEP
            if not (is_upkeep and self.files.exists(self._commit_file(table, number - 1))):
                return Version(number, written_ms, snapshot)
            number -= 1


def _commit_info(files: Files, path: str, written_ms: int) -> dict[str, Any]:
    if (path, written_ms) not in _commit_infos:
        first_action = files.read(path, 1 << 16).partition(b"\n")[0]
        try:
            _commit_infos[path, written_ms] = json.loads(first_action).get("commitInfo", {})
        except ValueError:
            _commit_infos[path, written_ms] = {}
    return _commit_infos[path, written_ms]
