"""The `status` command: what is fresh, stale or failing. It writes nothing and takes no lock."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from jobs.core import logs
from jobs.core.commands import frozen_jobs, why_frozen
from jobs.core.job import Job
from jobs.core.memory import recall, settings_in_force
from jobs.core.notes import note_of
from jobs.core.options import RunOptions
from jobs.core.state import LastRun, State
from jobs.core.warehouse import Pinned, Warehouse
from jobs.core.without_spark import SparkOnDemand, for_reading
from jobs.graph import declared_tables, following_jobs
from schemas.inputs import ITEMS
from schemas.table import Table


def status(spark: SparkOnDemand, options: RunOptions) -> dict[str, Any]:
    """Return `tables` and `jobs`, each a list of rows that JSON can hold. Ages are up to `options.at`."""
    warehouse = for_reading(spark, options.warehouse)
    return status_from(warehouse, options, logs.last_checks(warehouse))


def status_from(warehouse: Warehouse, options: RunOptions, checks: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    versions = {table: version for table in declared_tables().values() if (version := warehouse.version(table))}
    if not versions:
        warehouse.require(ITEMS)
    state = recall(warehouse)
    stale = dict(_stale_jobs(warehouse, options, state, versions))
    jobs, frozen = [], frozen_jobs(state)
    for key in dict.fromkeys([*state.last_runs, *state.failures, *stale]):
        condition, reason = ("stale", stale[key]) if key in stale else ("fresh", None)
        if failure := state.failures.get(key):
            condition, reason = failure.status, failure.message
        if key in frozen:
            condition, reason = "frozen", why_frozen(frozen[key], options)
        last, (name, _, scope) = failure or state.last_runs.get(key), key.partition(" ")
        times = {"last_at": last and last.at.isoformat(), "seconds": last and last.seconds}
        jobs.append({"job": name, "scope": scope, "state": condition, "reason": reason, **times})
    return {
        "at": options.at.isoformat(),
        "tables": list(_tables(warehouse, versions, options.at, checks)),
        "jobs": jobs,
    }


def _tables(
    warehouse: Warehouse, versions: Pinned, at: datetime, checks: Sequence[Mapping[str, Any]]
) -> Iterator[dict[str, Any]]:
    counts = (f"SELECT '{table.name}' AS name, count(*) AS total FROM {table.name}" for table in versions)
    rows = {row["name"]: row["total"] for row in warehouse.query(" UNION ALL ".join(counts), versions)}
    gated = {check["table_name"] for check in checks}
    for table in declared_tables().values():
        if (version := versions.get(table)) or table.name in gated:
            failed = [check for check in checks if check["table_name"] == table.name and not check["passed"]]
            gate = "refused" if any(check["severity"] == "critical" for check in failed) else "warned"
            note = note_of(warehouse, table, version)
            changed = note.at if note else version and datetime.fromtimestamp(version.written_ms / 1000, UTC)
            yield {
                "table": table.name,
                "rows": rows.get(table.name, 0),
                "changed_at": changed and changed.isoformat(),
                "age_seconds": changed and max(0, round((at - changed).total_seconds())),
                "gate": gate if failed else "passed" if table.name in gated else None,
                "failed_checks": [check["check_name"] for check in failed],
            }


def _stale_jobs(warehouse: Warehouse, options: RunOptions, state: State, versions: Pinned) -> Iterator[tuple[str, str]]:
    settings = settings_in_force(warehouse, options)
    awaited: dict[Table, str] = {}
    for job in following_jobs():
        if (job.keeps_result and job.writes[-1] in versions) or not all(table in versions for table in job.reads):
            continue
        last = state.last_runs.get(job.key)
        # A weekly job is not expected to follow every change of its inputs.
        followed = [] if "weekly" in job.schedule else job.inputs
        reason = job.why_stale(last, {table: versions.get(table) for table in followed}, settings, options.given)
        earlier = sorted({awaited[table] for table in followed if table in awaited})
        if last and not reason:
            reason = _why_behind(job, last, versions, earlier, options.at)
        # This question comes last, since its answer may need Spark.
        if reason and job.is_wanted(warehouse, options):
            awaited |= dict.fromkeys(job.writes, job.name)
            yield job.key, reason


def _why_behind(job: Job, last: LastRun, versions: Pinned, earlier: Sequence[str], at: datetime) -> str | None:
    if gone := [table.name for table in job.writes if last.outputs.get(table.name) and table not in versions]:
        return f"{', '.join(gone)} is gone"
    if earlier:
        return f"it comes after {', '.join(earlier)}"
    if "hourly" in job.schedule and last.at < at.replace(minute=0, second=0, microsecond=0):
        return f"its last hour is {last.at.replace(minute=0, second=0, microsecond=0).isoformat()}"
    return None
