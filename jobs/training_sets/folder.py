"""Writes an export's folder, which has its manifest only while it is whole."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from jobs.core.executors import input_errors_from_executors
from jobs.core.files import Files, literal_path
from jobs.core.job import Job
from jobs.core.memory import recall
from jobs.core.options import RunOptions
from jobs.core.state import LastRun
from jobs.core.warehouse import Warehouse
from jobs.files.writer import folder_beside
from schemas.table import Table
from sidmill.errors import InputError, NotReadyError
from sidmill.training.folders import MANIFEST, SPLITS

ROWS_PER_FILE = 200_000
# This file marks a folder as ours while it has no manifest.
REPLACING = "_replacing"


class NewFolder:
    def __init__(self, files: Files, path: str) -> None:
        self._files, self._path = files, path
        self.rows: dict[str, int] = {}

    def add(self, part: str, stem: str, rows: DataFrame, key: Sequence[str] | None) -> None:
        """Write `part/stem-00000.parquet` onwards, shuffled by a hash of `key`. An empty split gets no file."""
        if key:
            # Adaptive execution merges the shuffle's partitions, so small parts get one file without being counted.
            rows = rows.repartition(*key).sortWithinPartitions(F.xxhash64(*key), *key)
        written = f"{self._path}/_{uuid.uuid4().hex}"
        with input_errors_from_executors():
            rows.write.option("maxRecordsPerFile", ROWS_PER_FILE).parquet(written)
        count = rows.sparkSession.read.schema(rows.schema).parquet(literal_path(written)).count()
        self.rows[part] = self.rows.get(part, 0) + count
        if count or not {part, stem} & set(SPLITS):
            self._files.make_folder(f"{self._path}/{part}")
            for number, file in enumerate(self._files.walk(self._files.status(written))):
                self._files.move(file.path, f"{self._path}/{part}/{stem}-{number:05d}.parquet")
        self._files.delete(written)

    def add_splits(self, stem: str, rows: DataFrame, key: Sequence[str]) -> None:
        for split in SPLITS:
            self.add(split, stem, rows.where(F.col("split") == split), key)

    def write(self, name: str, content: bytes) -> None:
        self._files.write(f"{self._path}/{name}", content)

    def upload(self, name: str, local_folder: str) -> None:
        self._files.upload(local_folder, f"{self._path}/{name}")


@contextmanager
def new_folder(files: Files, path: str, kind: str, names: Sequence[str] = ()) -> Iterator[NewFolder]:
    """Yield a folder that replaces `path` once it is complete, if that is an export of this kind with these `names`."""
    target = files.qualified(path)
    if files.exists(target) and (entries := {entry.name for entry in files.children(target) if files.has_file(entry)}):
        is_ours = MANIFEST in entries and f'"kind": "{kind}"'.encode() in files.read(f"{target}/{MANIFEST}")
        if not (is_ours or REPLACING in entries) or entries - {*SPLITS, MANIFEST, REPLACING, *names}:
            raise InputError(f"{path} holds something besides an earlier export of this kind. Give --to a new folder.")
    with folder_beside(files, path) as unfinished:
        yield NewFolder(files, unfinished)
        # Neither a delete nor, on object storage, a rename is one step. The manifest goes first and comes last.
        files.overwrite(f"{target}/{REPLACING}", b"")
        for old in sorted(files.children(target), key=lambda entry: entry.name != MANIFEST):
            if old.name != REPLACING:
                files.delete(old.path)
        for new in sorted(files.walk(files.status(unfinished)), key=lambda file: file.name == MANIFEST):
            place = target + new.path.removeprefix(unfinished)
            files.make_folder(place.rpartition("/")[0])
            files.move(new.path, place)
        files.delete(f"{target}/{REPLACING}")


def tables_of_last_run(
    warehouse: Warehouse, options: RunOptions, job: Job, needed: Table
) -> tuple[dict[Table, DataFrame], LastRun]:
    """Pin the tables that one run of `job` wrote, and return that run."""
    warehouse.require(needed)
    with warehouse.locked(job.writes):
        versions = {table: warehouse.version(table) for table in job.writes}
        run = recall(warehouse).last_runs.get(job.key)
    if run is None:
        raise NotReadyError(f"The training tables were not finished. Run `{options.command(job.name)}` first.")
    return {table: warehouse.read_version(table, version) for table, version in versions.items()}, run


def provenance(run: LastRun) -> dict[str, object]:
    """Return the manifest's entries on the tables' inputs, and on how their queries were split."""
    split = run.settings.training.model_dump(include={"test_share", "validation_share"})
    return {"split": split, "built_from": run.input_numbers}
