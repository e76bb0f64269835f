"""Ingests one input, or previews it."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from jobs.core.frames import to_rows
from jobs.core.gate import validate
from jobs.core.job import Job
from jobs.core.options import RunOptions
from jobs.core.results import Outcome
from jobs.core.run import Run
from jobs.core.runner import is_fresh, new_run
from jobs.core.warehouse import Warehouse
from jobs.ingest import verdicts
from jobs.ingest.inputs import Input, Target
from jobs.ingest.reading import Reader, Reading
from jobs.ingest.result import Ingested, Preview
from schemas.inputs import EVENTS, REJECTED_ROWS

ROWS_SHOWN = 5
REJECTIONS_SHOWN = 3
_RAW_CHARS = 200
_SETTINGS_OF_EVERY_INPUT = ("encoding", "sheet", "max_rejected_share")
_LABELS = {"items": "Catalog", "query_labels": "Queries"}


class InputJob:
    """The job of one input. Its rows stay cached for as long as `held` is open."""

    def __init__(self, warehouse: Warehouse, options: RunOptions, given: Input, held: ExitStack) -> None:
        self._warehouse, self._options, self._given = warehouse, options, given
        self._reader = Reader(warehouse, given.path, given.settings, held)
        self._job = Job(
            work=self._publish,
            name="ingest",
            scope=f"{given.table.name}/{given.source}",
            writes=[given.table],
            shares=[REJECTED_ROWS],
            settings=[f"ingest.{name}" for name in (*given.settings_used, *_SETTINGS_OF_EVERY_INPUT)],
            stores_by_scope=True,
            parameters=self._parameters_for,
            records_skips=True,
            only_moves_forward=given.table is not EVENTS,
        )
        # This run takes no lock. It only tells whether the file needs parsing.
        self._unlocked = new_run(self._job, warehouse, options)

    def prepare(self) -> None:
        """Read the file, unless its bytes are those of the last run and nothing else has changed."""
        files, last = self._reader.bytes_digest(), self._unlocked.last
        self._memo = {"files": files, "mode": self._given.mode}
        if files and last and last.memo == self._memo and is_fresh(self._job, self._unlocked):
            self._parameters = last.parameters
        else:
            rows_digest = verdicts.content_digest(self._reading.rows)
            self._parameters = {"input": self._reading.name, "digest": rows_digest, "mode": self._given.mode}

    def run(self) -> Outcome:
        return self._labelled(self._job(self._warehouse.spark, self._options))

    def preview(self) -> Outcome:
        """Judge and gate the rows as `run` would, and write nothing."""
        given, table, run = self._given, self._given.table, self._unlocked
        judged = self._reader.cached(given.judge(self._reading.rows, run.read(table)))
        counts = verdicts.counted(judged)
        plan = given.plan(judged, Target(run.read(table), bool(run.version(table)), run.at, self._reader.cached))
        gates = [verdicts.rejection_gate(judged, counts, given.settings.max_rejected_share), *plan.gates]
        results = [result for rows, check in gates for result in validate(table.name, rows, [check], may_be_empty=True)]
        shown = [name for name in table.column_names if name in judged.columns and name != "source"]
        kept = judged.where(F.col("verdict") == "kept").orderBy("file", "line", shown[0]).select(*shown)
        found = Preview(
            **counts.counts,
            **_deleted(plan.deleted),
            columns=self._reading.columns,
            rows=to_rows(kept.limit(ROWS_SHOWN)),
            rejected=[row for reason in counts.reasons for row in _first_rejected(judged, reason)],
            refusals=[str(result) for result in results if result.refuses],
        )
        return self._labelled(Outcome.of("skipped", found))

    @cached_property
    def _reading(self) -> Reading:
        last = self._unlocked.last
        return self._given.read(self._reader, Ingested.model_validate(last.result) if last else None)

    def _parameters_for(self, run: Run) -> Mapping[str, Any]:
        run.memo = self._memo
        return self._parameters

    def _publish(self, run: Run) -> Ingested:
        given, table, stored = self._given, self._given.table, run.read(self._given.table)
        judged = run.keep(given.judge(self._reading.rows, stored))
        counts = verdicts.counted(judged)
        run.check(table, *verdicts.rejection_gate(judged, counts, given.settings.max_rejected_share))
        plan = given.plan(judged, Target(stored, bool(run.version(table)), run.at, run.keep))
        for gate in plan.gates:
            run.check(table, *gate)
        rejections = verdicts.rejections(
            run, table, judged, source=given.source, path=self._reading.name, is_snapshot=given.is_snapshot
        )
        _, written = run.publish(rejections, plan.change)
        changed = written if plan.changed is None else plan.changed.count()
        return Ingested(
            **counts.counts, **_deleted(plan.deleted), added_or_changed=changed, columns=self._reading.columns
        )

    def _labelled(self, outcome: Outcome) -> Outcome:
        name = self._given.table.name
        label = _LABELS.get(name, name.capitalize())
        return replace(outcome, lines=[(own if at else label, text) for at, (own, text) in enumerate(outcome.lines)])


def _deleted(rows: DataFrame | None) -> dict[str, Any]:
    return {} if rows is None else {"deleted": rows.count()}


def _first_rejected(judged: DataFrame, reason: str) -> list[dict[str, Any]]:
    rejected = judged.where(F.col("reason") == reason).orderBy("file", "line").limit(REJECTIONS_SHOWN)
    return to_rows(rejected.select("reason", "file", "line", F.left("raw_row", F.lit(_RAW_CHARS)).alias("raw_row")))
