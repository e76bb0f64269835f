"""The `status` command: what is fresh, stale or failing. It writes nothing and takes no lock."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from jobs import clusters, diagnostics, embed, sids
from jobs.ads import index
from jobs.ads.history import hour_of
from jobs.core import history
from jobs.core.job import Job
from jobs.core.options import RunOptions
from jobs.core.warehouse import Version, Warehouse
from jobs.training_tables import ads, onepiece, semantic_ids
from schemas import TABLES
from schemas.ad_index import INTENT_VOCABULARY
from schemas.inputs import ADS, ITEMS
from schemas.semantic_ids import ITEM_EMBEDDINGS, TOKENIZERS
from schemas.table import Table

# Each job that follows its inputs, with its scope, in the order in which they run.
FOLLOWERS = (
    (clusters.JOB, ""),
    (embed.JOB, ""),
    (sids.JOB, ""),
    (diagnostics.JOB, ""),
    (index.JOB, ""),
    (semantic_ids.JOB, ""),
    (ads.JOB, "ads"),
    (onepiece.JOB, "onepiece"),
)
# These run once, and then only when asked: the job, what it needs, and what it makes.
ONCE = (("tokenizer", ITEM_EMBEDDINGS, TOKENIZERS), ("intents", ADS, INTENT_VOCABULARY))

Versions = Mapping[Table, Version]


def status(spark: SparkSession, options: RunOptions) -> dict[str, Any]:
    """`tables` and `jobs`, each a list of rows that JSON can hold. Ages are up to `options.at`."""
    warehouse = Warehouse(spark, options.warehouse)
    return status_from(warehouse, options.at, history.recent_runs(warehouse, 1), history.last_checks(warehouse))


def status_from(
    warehouse: Warehouse, at: datetime, runs: Sequence[history.RunRow], checks: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    versions = {table: version for table in TABLES.values() if (version := warehouse.version(table))}
    if not versions:
        warehouse.require(ITEMS)
    last_runs = {(run["job"], run["scope"]): run for run in runs}
    stale = dict(_stale_jobs(warehouse, versions, at))
    jobs = []
    for key in dict.fromkeys([*last_runs, *stale]):
        run = last_runs.get(key)
        state, reason = ("stale", stale[key]) if key in stale else ("fresh", None)
        if run and run["status"] not in history.GOOD_STATUSES:
            state, reason = run["status"], run["message"]
        last = {"last_at": run and run["at"].isoformat(), "seconds": run and run["seconds"]}
        jobs.append({"job": key[0], "scope": key[1], "state": state, "reason": reason, **last})
    return {"at": at.isoformat(), "tables": list(_tables(warehouse, versions, at, checks)), "jobs": jobs}


def _tables(
    warehouse: Warehouse, versions: Versions, at: datetime, checks: Sequence[Mapping[str, Any]]
) -> Iterator[dict[str, Any]]:
    counts = (
        warehouse.read_version(table, version).agg(F.count("*")).select(F.lit(table.name), "*")
        for table, version in versions.items()
    )
    rows = dict(map(tuple, reduce(DataFrame.union, counts).collect()))
    gated = {check["table_name"] for check in checks}
    for table in TABLES.values():
        if (version := versions.get(table)) or table.name in gated:
            failed = [check for check in checks if check["table_name"] == table.name and not check["passed"]]
            gate = "refused" if any(check["severity"] == "critical" for check in failed) else "warned"
            changed = version and (
                history.committed_at(warehouse, table, version)
                or datetime.fromtimestamp(version.written_ms / 1000, UTC)
            )
            yield {
                "table": table.name,
                "rows": rows.get(table.name, 0),
                "changed_at": changed and changed.isoformat(),
                "age_seconds": changed and max(0, round((at - changed).total_seconds())),
                "gate": gate if failed else "passed" if table.name in gated else None,
                "failed_checks": [check["check_name"] for check in failed],
            }


def _stale_jobs(warehouse: Warehouse, versions: Versions, at: datetime) -> Iterator[tuple[tuple[str, str], str]]:
    for name, needed, made in ONCE:
        if needed in versions and made not in versions:
            yield (name, ""), "it has not run yet"
    awaited: dict[Table, str] = {}
    for job, scope in FOLLOWERS:
        if all(table in versions for table in job.reads):
            last = history.last_good_run(warehouse, job.name, scope)
            if reason := _why_stale(job, last, versions, awaited, at):
                awaited |= dict.fromkeys(job.writes, job.name)
                yield (job.name, scope), reason


def _why_stale(
    job: Job, last: history.RunRow | None, versions: Versions, awaited: Mapping[Table, str], at: datetime
) -> str | None:
    if last is None:
        return "it has not run yet"
    inputs, seen = (*job.reads, *job.may_read), json.loads(last["inputs"])
    if changed := [
        table.name for table in inputs if table in versions and seen.get(table.name) != versions[table].number
    ]:
        return f"{', '.join(changed)} changed since it ran"
    if gone := [name for name in json.loads(last["outputs"]) if TABLES.get(name) not in versions]:
        return f"{', '.join(gone)} is gone"
    if earlier := sorted({awaited[table] for table in inputs if table in awaited}):
        return f"it comes after {', '.join(earlier)}"
    if job is index.JOB and hour_of(last["at"]) < hour_of(at):
        return f"its last hour is {hour_of(last['at']).isoformat()}"
    if job.backlog and (waiting := json.loads(last["counts"]).get(job.backlog)):
        return f"{waiting:,} {job.backlog.replace('_', ' ')}"
    return None
