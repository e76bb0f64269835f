"""A folder of Delta tables: its format version, its tables' versions, and its locks."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from pyspark.sql import DataFrame, SparkSession

from jobs.core.files import Files
from jobs.core.frames import from_rows
from jobs.core.progress import log
from jobs.core.session import DELTA_EXTENSION
from schemas.table import Table
from sidmill.errors import InputError

FORMAT_VERSION = 1
MARKER = "_sidmill.json"


@dataclass(frozen=True)
class Version:
    number: int
    written_ms: int
    """Tells a table from one that was deleted and built again up to the same number."""


class Warehouse:
    """Opening one writes nothing."""

    def __init__(self, spark: SparkSession, location: str) -> None:
        if DELTA_EXTENSION not in str(spark.conf.get("spark.sql.extensions", "")):
            raise InputError(f"This SparkSession has no Delta. Start it with spark.sql.extensions={DELTA_EXTENSION}.")
        if not location or ("://" in location and not location.startswith("file://")):
            raise InputError(f"The warehouse must be a folder on a local or mounted disk, not {location!r}.")
        self.spark = spark
        self.location = location
        self.files = Files(spark)
        self.root = self.files.qualified(
            location if location.startswith("file:") else f"file:{Path(location).absolute()}"
        )
        if self.files.exists(self.root) and not self.files.status(self.root).is_folder:
            raise InputError(f"The warehouse {location} is a file. Give a folder with --warehouse.")
        if self.files.exists(self.path(MARKER)):
            found = json.loads(self.files.read(self.path(MARKER)))["format_version"]
            if found > FORMAT_VERSION:
                raise InputError(f"{location} has format {found}, from a newer release. Upgrade sidmill to open it.")

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def version(self, table: Table) -> Version | None:
        """The newest commit, found without a Spark job. None if the table does not exist."""
        log_folder = self.path(f"{table.name}/_delta_log")
        if not self.files.exists(log_folder):
            return None
        try:
            number = json.loads(self.files.read(f"{log_folder}/_last_checkpoint"))["version"]
        except (FileNotFoundError, ValueError):
            # A young table has no such file, and a kill can leave it half written.
            names = (file.name.removesuffix(".json") for file in self.files.children(log_folder))
            number = max((int(name) for name in names if name.isdecimal()), default=None)
        if number is None:
            return None
        while self.files.exists(self._commit_file(table, number + 1)):
            number += 1
        return Version(number, self.files.status(self._commit_file(table, number)).modified_ms)

    def require(self, table: Table) -> Version:
        version = self.version(table)
        if version is None:
            raise InputError(f"The warehouse {self.location} has no {table.name} yet. Run `{table.made_by}` first.")
        return version

    def read(self, table: Table) -> DataFrame:
        """The table as it is now, or no rows if it does not exist."""
        return self.read_version(table, self.version(table))

    def read_version(self, table: Table, version: Version | None) -> DataFrame:
        if version is None:
            return from_rows(self.spark, table)
        return self.spark.read.format("delta").option("versionAsOf", version.number).load(self.path(table.name))

    def commit_note(self, table: Table, version: Version) -> str | None:
        """The `userMetadata` of a commit."""
        first_action = self.files.read(self._commit_file(table, version.number), 1 << 20).partition(b"\n")[0]
        return json.loads(first_action).get("commitInfo", {}).get("userMetadata")

    @contextmanager
    def locked(self, tables: Iterable[Table]) -> Iterator[None]:
        """Be the one writer of these tables, after any other. The system frees the locks of a killed process."""
        folder = Path(self.path("_locks").removeprefix("file:"))
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write to {self.location}: {error.strerror}. Give another --warehouse.") from None
        with ExitStack() as held:
            # One order for everyone, so that no two jobs wait for each other.
            for name in sorted(table.name for table in tables):
                lock = FileLock(folder / f"{name}.lock")
                try:
                    held.enter_context(lock.acquire(timeout=2))
                except Timeout:
                    log.info("Waiting for another job that is writing %s", name)
                    held.enter_context(lock.acquire())
            yield

    def mark_format(self) -> None:
        if not self.files.exists(self.path(MARKER)):
            self.files.write(self.path(MARKER), json.dumps({"format_version": FORMAT_VERSION}).encode())

    def _commit_file(self, table: Table, number: int) -> str:
        return self.path(f"{table.name}/_delta_log/{number:020d}.json")
