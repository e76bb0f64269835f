"""What a job holds while it runs: its pinned inputs, scratch space, and the one way to publish."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame

from jobs.core.changes import Change, Merge, Replace, commit, in_partition
from jobs.core.files import literal_path
from jobs.core.frames import spark_schema
from jobs.core.gate import CheckResult, validate
from jobs.core.keys import with_key_checks
from jobs.core.memory import settings_in_force
from jobs.core.notes import CommitNote
from jobs.core.options import RunOptions
from jobs.core.progress import log
from jobs.core.state import LastRun
from jobs.core.warehouse import Version, Warehouse
from schemas.table import Check, Table
from sidmill.errors import GateError


class Run:
    def __init__(
        self,
        warehouse: Warehouse,
        options: RunOptions,
        *,
        scope: str,
        inputs: Mapping[Table, Version | None],
        writes: Sequence[Table],
        shares: Sequence[Table],
        last: LastRun | None,
        starts_afresh: bool,
    ) -> None:
        self.spark = warehouse.spark
        self.warehouse = warehouse
        self.options = options
        self.at = options.at
        self.settings = settings_in_force(warehouse, options, scope)
        self.last = last
        # After --force or a change of the job's logic, no part of an earlier result may be reused.
        self.starts_afresh = starts_afresh
        self.memo: dict[str, Any] = {}
        self.inputs = inputs
        self.results: list[CheckResult] = []
        self.committed: list[Table] = []
        self.note = CommitNote(scope=scope, at=options.at).model_dump_json()
        # The main table's lock covers this folder, so the next run clears what a killed one left.
        self.scratch = warehouse.scratch(writes[-1])
        self._writes, self._shares = writes, shares
        self._kept: list[DataFrame] = []

    @property
    def input_numbers(self) -> dict[str, int | None]:
        """Each input's Delta version, by its name."""
        return {table.name: pinned.number if pinned else None for table, pinned in self.inputs.items()}

    def version(self, table: Table) -> Version | None:
        """Return an input's version when the job started, or the newest of a table that the job writes."""
        if table in self._writes or table in self._shares:
            return self.warehouse.version(table)
        return self.inputs[table]

    def read(self, table: Table) -> DataFrame:
        """Read the table at `version`, or no rows if it does not exist."""
        return self.warehouse.read_version(table, self.version(table))

    def keep(self, rows: DataFrame) -> DataFrame:
        """Compute `rows` now, once, and cut their lineage. Unlike a cache, this outlives a lost executor."""
        # Some object stores go on listing a folder that was deleted, so no name is used twice.
        path = f"{self.scratch}/{uuid.uuid4().hex}"
        # Most columns here are hashes, ids or titles, for which a dictionary is built only to be given up.
        rows.write.option("parquet.enable.dictionary", "false").parquet(path)
        self._kept.append(self.spark.read.schema(rows.schema).parquet(literal_path(path)))
        return self._kept[-1]

    def check(self, table: Table, rows: DataFrame, *checks: Check) -> None:
        """Gate `table` on rows that are not its own, such as the items that a snapshot would delete."""
        self._judge(validate(table.name, rows, checks, may_be_empty=True)[1:])

    def publish(self, *changes: Change) -> list[int]:
        """Compute each change once, gate them all, then commit them in order. Return each one's row count.

        Give the main table last. A long job calls this once for each chunk.
        """
        for change in changes:
            if change.table not in self._writes and change.table not in self._shares:
                raise ValueError(f"The job does not declare that it writes {change.table.name}.")
        computed = [self._computed(change) for change in changes]
        results = [self._validate(change) for change in computed]
        self._judge([result for group in results for result in group])
        row_counts = [group[0].rows_checked for group in results]
        for change, row_count in zip(computed, row_counts, strict=True):
            with self.warehouse.locked([change.table] if change.table in self._shares else []):
                if row_count or self._alters_table_without_rows(change):
                    commit(self.warehouse, change, self.note)
                    self.committed.append(change.table)
        return row_counts

    def _computed(self, change: Change) -> Change:
        table = change.table
        rows = change.rows.select(*table.column_names).to(spark_schema(table))
        if not any(change.rows is kept for kept in self._kept):
            rows = self.keep(rows)
        if isinstance(change, Merge) and change.deleted_keys is not None:
            return Merge(table, rows, self.keep(change.deleted_keys.select(*table.key).distinct()))
        return replace(change, rows=rows)

    def _validate(self, change: Change) -> list[CheckResult]:
        table = change.table
        stored = self.read(table) if self.version(table) else None
        rows, key_checks = with_key_checks(change, stored)
        may_be_empty = table.may_be_empty or not (stored is None or isinstance(change, Replace))
        checks = [*table.row_checks, *key_checks]
        return validate(table.name, rows, checks, may_be_empty=may_be_empty, hidden=table.personal_columns)

    def _judge(self, results: Sequence[CheckResult]) -> None:
        self.results += results
        if refusals := [str(result) for result in results if result.refuses]:
            raise GateError("\n".join(refusals))
        for result in results:
            if not result.passed:
                log.warning("Warning: %s", result)

    def _alters_table_without_rows(self, change: Change) -> bool:
        """An empty commit would make every later job look stale."""
        if self.version(change.table) is None:
            return True
        if isinstance(change, Replace):
            return not self.read(change.table).where(in_partition(change.where)).isEmpty()
        return isinstance(change, Merge) and change.deleted_keys is not None and not change.deleted_keys.isEmpty()
