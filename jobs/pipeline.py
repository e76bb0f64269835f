"""The `run` command: `ingest`, then every job that has its inputs."""

from typing import Any

from pyspark.sql import SparkSession

from jobs.clusters import clusters
from jobs.core.job import Outcome
from jobs.core.options import RunOptions
from jobs.core.warehouse import Warehouse
from jobs.diagnostics import diagnostics
from jobs.embed import chosen_encoder, embed
from jobs.ingest import ingest
from jobs.registry import Registry
from jobs.sids import sids
from jobs.tokenizer import tokenizer
from jobs.training_tables import training_tables
from schemas.inputs import ITEMS

JOBS = {
    "clusters": clusters,
    "embed": embed,
    "tokenizer": tokenizer,
    "sids": sids,
    "diagnostics": diagnostics,
    "training-tables": training_tables,
}


def run(spark: SparkSession, options: RunOptions, **files: Any) -> dict[str, Outcome]:
    """Outcomes by job, and for `ingest` by table. `files` are its arguments; with no file, it is left out."""
    warehouse = Warehouse(spark, options.warehouse)
    if files.get("catalog") is None and files.get("changes") is None:
        warehouse.require(ITEMS)
    # A mistyped model should stop the run before it has changed anything.
    chosen_encoder(options.settings.embed, Registry.read(warehouse))

    has_files = any(files.get(name) is not None for name in ("catalog", "changes", "queries"))
    outcomes = ingest(spark, options, **files) if has_files else {}
    for name, job in JOBS.items():
        outcomes[name] = job(spark, options)
    return outcomes
