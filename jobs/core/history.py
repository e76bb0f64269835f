"""Reads and appends to `runs` and `quality_results`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from pyspark.sql import Window
from pyspark.sql import functions as F

from jobs.core.changes import Insert, commit
from jobs.core.frames import from_rows, to_rows
from jobs.core.gate import CheckResult
from jobs.core.warehouse import Version, Warehouse
from schemas.logs import QUALITY_RESULTS, RUNS
from schemas.table import Table

RunRow = dict[str, Any]
GOOD_STATUSES = ("done", "skipped")

# For each warehouse, the last good runs as of one version of `runs`. A chain of jobs reads the table once.
_known: dict[str, tuple[Version | None, dict[tuple[str, str], RunRow]]] = {}


def last_good_run(warehouse: Warehouse, job: str, scope: str) -> RunRow | None:
    """Its row of `runs`, and whether the job `has_failed_since`."""
    version = warehouse.version(RUNS)
    if version is None:
        _known[warehouse.root] = (None, {})
    elif warehouse.root not in _known or _known[warehouse.root][0] != version:
        is_good = F.col("status").isin(*GOOD_STATUSES)
        by_job = warehouse.read_version(RUNS, version).groupBy("job", "scope")
        latest = by_job.agg(
            F.max_by(F.struct("*"), F.when(is_good, F.col("finished_at"))).alias("run"),
            F.max_by(~is_good, "finished_at").alias("has_failed_since"),
        )
        rows = to_rows(latest.dropna().select("run.*", "has_failed_since"))
        _known[warehouse.root] = (version, {(run["job"], run["scope"]): run for run in rows})
    return _known[warehouse.root][1].get((job, scope))


def recent_runs(warehouse: Warehouse, limit: int) -> list[RunRow]:
    """The last `limit` runs of each job and scope, oldest first."""
    newest_first = Window.partitionBy("job", "scope").orderBy(F.desc("finished_at"))
    ranked = warehouse.read(RUNS).withColumn("age", F.row_number().over(newest_first))
    return to_rows(ranked.where(F.col("age") <= limit).drop("age", "settings").orderBy("finished_at"))


def last_checks(warehouse: Warehouse) -> list[dict[str, Any]]:
    """The rows of `quality_results` from each table's last gate."""
    finished = warehouse.read(RUNS).select("run_id", "finished_at")
    results = warehouse.read(QUALITY_RESULTS).join(finished, "run_id")
    newest = F.max("finished_at").over(Window.partitionBy("table_name"))
    last = results.withColumn("newest", newest).where("finished_at = newest")
    # A long job gates each of its chunks.
    summed = last.groupBy("table_name", "check_name", "severity", "job", "at").agg(
        F.bool_and("passed").alias("passed"),
        F.sum("rows_checked").alias("rows_checked"),
        F.sum("rows_failed").alias("rows_failed"),
        F.max("examples").alias("examples"),
    )
    return to_rows(summed.orderBy("table_name", "check_name"))


def committed_at(
    warehouse: Warehouse, table: Table, version: Version | None, scope: str | None = None
) -> datetime | None:
    """The `--at` of the run behind a commit. It is known even if that run was killed before it wrote `runs`."""
    # Another tool's commit has no note, or one of its own.
    with suppress(KeyError, TypeError, ValueError):
        note = json.loads((version and warehouse.commit_note(table, version)) or "")
        if scope in (None, note["scope"]):
            return datetime.fromisoformat(note["at"])
    return None


def record(warehouse: Warehouse, run: RunRow, results: Sequence[CheckResult], note: str) -> None:
    """Append the checks' outcomes, then the run. These two tables are the gate's record, and have no gate."""
    outcomes = [
        {
            **run,
            "table_name": result.table_name,
            "check_name": result.check.name,
            "severity": result.check.severity,
            "passed": result.passed,
            "rows_checked": result.rows_checked,
            "rows_failed": result.rows_failed,
            "examples": list(result.examples),
        }
        for result in results
    ]
    with warehouse.locked([QUALITY_RESULTS, RUNS]):
        before = warehouse.version(RUNS)
        for table, rows in ((QUALITY_RESULTS, outcomes), (RUNS, [run])):
            if rows:
                commit(warehouse, Insert(table, from_rows(warehouse.spark, table, rows).coalesce(1)), note)
        if warehouse.root in _known and _known[warehouse.root][0] == before:
            latest, key = _known[warehouse.root][1], (run["job"], run["scope"])
            if run["status"] in GOOD_STATUSES:
                latest[key] = run | {"has_failed_since": False}
            elif key in latest:
                latest[key] |= {"has_failed_since": True}
            _known[warehouse.root] = (warehouse.version(RUNS), latest)
