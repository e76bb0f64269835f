"""The `run` command: `ingest`, then every job that has its inputs."""

from typing import Any

from pyspark.sql import SparkSession

from jobs.core.commands import recorded
from jobs.core.options import RunOptions
from jobs.core.progress import log
from jobs.core.results import Outcome
from jobs.core.warehouse import Warehouse
from jobs.graph import declared_tables, following_jobs, job_commands
from jobs.ingest import INPUTS, ingest
from schemas.inputs import ITEMS


@recorded
def run(spark: SparkSession, options: RunOptions, **files: Any) -> dict[str, Outcome]:
    """Return the outcome of each command, and of `ingest` for each table. `files` are the arguments of `ingest`."""
    warehouse = Warehouse(spark, options.warehouse)
    given = {kind.table for name, kind in INPUTS.items() if files.get(name) is not None}
    jobs = following_jobs([*given, *filter(warehouse.version, declared_tables().values())])
    if not jobs:
        warehouse.require(ITEMS)
    for job in jobs:
        job.preflight(warehouse, options)

    outcomes = ingest(spark, options, **files) if given else {}
    # A command runs all of its jobs, so it waits for the turn of the last.
    for name in reversed(dict.fromkeys(job.name for job in reversed(jobs))):
        own = [job for job in jobs if job.name == name]
        if any(job.is_ready(warehouse, options) for job in own):
            # Forcing a job that keeps its result would make a new one, such as a candidate tokenizer.
            keeps_result = any(job.keeps_result for job in own)
            outcomes[name] = job_commands()[name](spark, options.unforced() if keeps_result else options)
        elif missing := [table.name for table in own[0].reads if not warehouse.version(table)]:
            log.warning(f"Warning: {name} was left out, since nothing has made {', '.join(missing)} yet.")
    return outcomes
