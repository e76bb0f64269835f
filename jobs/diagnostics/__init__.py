"""The `diagnostics` job: ALSP, collisions and codeword use for each tokenizer in use."""

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from jobs.core.changes import Replace
from jobs.core.frames import from_rows
from jobs.core.job import Counts, Job, Outcome
from jobs.core.options import RunOptions
from jobs.core.run import Run
from jobs.diagnostics.metrics import alsp, as_rows, coded_items, drift, measure
from jobs.registry import Registry
from jobs.training_tables.tokenizer import is_held_out
from schemas.clusters import PRODUCT_CLUSTERS
from schemas.semantic_ids import ITEM_SIDS, SID_DIAGNOSTICS, TOKENIZERS
from sidmill.errors import NotReadyError

JOB = Job(
    name="diagnostics",
    reads=[ITEM_SIDS, TOKENIZERS, PRODUCT_CLUSTERS],
    writes=[SID_DIAGNOSTICS],
    sections=["diagnostics"],
    needs_as_of=[ITEM_SIDS, PRODUCT_CLUSTERS],
)


def diagnostics(spark: SparkSession, options: RunOptions) -> Outcome:
    """The counts are the active tokenizer's metrics, with those of a `candidate` if there is one."""
    return JOB.run(spark, options, _diagnose)


def _diagnose(run: Run) -> Counts:
    by_version: dict[str, Counts] = {}
    for version in Registry.read(run.warehouse, run.version(TOKENIZERS)).in_use:
        coded = run.keep(coded_items(run.read(ITEM_SIDS), run.read(PRODUCT_CLUSTERS), version))
        items, clustered = coded.agg(F.count("*"), F.count("cluster_id")).collect()[0]
        # A candidate that came after the last `sids` is measured after the next.
        if not items and by_version:
            continue
        if not items:
            raise NotReadyError(f"The tokenizer {version} has no live SIDs. Run `{run.options.command('sids')}` first.")
        if clustered < items:
            raise NotReadyError(
                f"{items - clustered:,} items with a SID have no cluster. Run `{run.options.command('clusters')}` and "
                f"`{run.options.command('sids')}` first."
            )
        moved = drift(run.read(ITEM_SIDS), version)
        by_version[version] = measure(coded) | {
            "alsp_held_out": alsp(coded.where(is_held_out(F.col("cluster_id")))),
            "drift": moved,
            "should_retrain": moved > run.settings.diagnostics.max_drift,
        }

    rows = [
        {"at": run.at, "tokenizer_version": version, **row}
        for version, metrics in by_version.items()
        for row in as_rows(metrics)
    ]
    run.publish(Replace(SID_DIAGNOSTICS, from_rows(run.spark, SID_DIAGNOSTICS, rows), {"at": run.at}))
    active, *candidates = (metrics | {"tokenizer_version": version} for version, metrics in by_version.items())
    return active | ({"candidate": candidates[0]} if candidates else {})
