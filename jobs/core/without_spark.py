"""Reads a warehouse on a disk through delta-rs, so that a person who only looks at it waits for no JVM."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from jobs.core.files import Files, FileStatus, refuse_mistyped
from jobs.core.warehouse import FORMAT_VERSION, Pinned, Warehouse
from sidmill.storage import is_uri

# This is a session, or a function that starts one.
SparkOnDemand = SparkSession | Callable[[], SparkSession]


def for_reading(spark: SparkOnDemand, location: str) -> Warehouse:
    """Open a warehouse that will not be written to. A store, or another format, needs the session to be started."""
    if not callable(spark):
        return Warehouse(spark, location)
    refuse_mistyped(location)
    if location and not (is_uri(location) or Path(location).is_file()):
        on_disk = _DiskWarehouse(spark, location)
        if on_disk.format_version() in (None, FORMAT_VERSION):
            return on_disk
    return Warehouse(spark(), location)


class _DiskWarehouse(Warehouse):
    """It has no locks, and starts Spark only for a caller that asks for a DataFrame."""

    def __init__(self, start: Callable[[], SparkSession], location: str) -> None:
        self._start, self.location, self.files = start, location, _DiskFiles()
        self.root = f"file:{os.path.abspath(location)}"  # noqa: PTH100, since Hadoop follows no link either

    @cached_property
    def spark(self) -> SparkSession:  # type: ignore[override]
        return self._start()

    def query(self, text: str, tables: Pinned) -> list[dict[str, Any]]:
        from deltalake import DeltaTable, QueryBuilder

        engine = QueryBuilder()
        for table, version in tables.items():
            folder = self.files.on_driver(self.path(table.name))
            engine.register(table.name, DeltaTable(folder.as_uri(), version=version.snapshot))
        return pa.table(engine.execute(text).read_all()).to_pylist()


class _DiskFiles(Files):
    """It has only the methods that read."""

    def __init__(self) -> None:
        pass

    def on_driver(self, folder: str) -> Path:
        return Path(folder.removeprefix("file:"))

    def exists(self, path: str) -> bool:
        return self.on_driver(path).exists()

    def status(self, path: str) -> FileStatus:
        found = self.on_driver(path).stat()
        return FileStatus(path, found.st_size, found.st_mtime_ns // 10**6, self.on_driver(path).is_dir())

    def children(self, folder: str) -> list[FileStatus]:
        # A writer's hidden files come and go.
        return [self.status(f"file:{child}") for child in sorted(self.on_driver(folder).glob("[!.]*"))]

    def read(self, path: str, limit: int = -1) -> bytes:
        with self.on_driver(path).open("rb") as file:
            return file.read(limit)
