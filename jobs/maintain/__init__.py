"""The `maintain` job: retention, then compaction, then vacuum."""

import math
import time

from delta.tables import DeltaTable
from pyspark.sql import SparkSession

from jobs.core.job import Counts, Job, Outcome
from jobs.core.options import RunOptions
from jobs.core.run import Run
from jobs.core.session import session_setting
from jobs.core.warehouse import MARKER, Warehouse
from jobs.maintain import retention
from schemas import TABLES
from schemas.inputs import ITEMS
from schemas.semantic_ids import RETIRED_TOKENIZERS
from schemas.table import Table

# It locks each other table only while it works on it, so that an hourly job never waits for all of them.
JOB = Job(name="maintain", writes=[RETIRED_TOKENIZERS], sections=["maintain"], only_moves_forward=False)


def maintain(spark: SparkSession, options: RunOptions) -> Outcome:
    warehouse = Warehouse(spark, options.warehouse)
    if not warehouse.files.exists(warehouse.path(MARKER)):
        warehouse.require(ITEMS)
    return JOB.run(spark, options, _maintain, always=True)


def _maintain(run: Run) -> Counts:
    started, warehouse = time.monotonic(), run.warehouse
    retired, removed = retention.retire_tokenizers(run)
    removed |= retention.expire_hours(run) | retention.expire_labels(run) | retention.expire_embeddings(run, retired)
    exports = retention.expire_exports(run)

    others = [table for table in TABLES.values() if table not in JOB.writes]
    compacted = 0
    for table in others:
        with warehouse.locked([table]):
            warehouse.files.delete(warehouse.scratch(table))
            compacted += _compact(warehouse, table)
    # Having held every lock, this run has outlasted every job that began before it. So no running job reads a file
    # that was dropped from its table before then, however long that job takes.
    with (
        session_setting(run.spark, "spark.databricks.delta.retentionDurationCheck.enabled", "false"),
        session_setting(run.spark, "spark.databricks.delta.vacuum.logging.enabled", "false"),
    ):
        vacuumed = [table for table in others if warehouse.version(table)]
        for table in vacuumed:
            hours = max(run.settings.maintain.vacuum_hours, math.ceil((time.monotonic() - started + 60) / 3600))
            _vacuum(warehouse, table, hours)
    return {
        "tables": len(vacuumed),
        "files_compacted": compacted,
        "rows_removed": {name: count for name, count in removed.items() if count},
        "exports_removed": exports,
        "retired_tokenizers": sorted(retired),
    }


def _compact(warehouse: Warehouse, table: Table) -> int:
    """How many files were merged into larger ones."""
    if not warehouse.version(table):
        return 0
    warehouse.confirm_lock(table)
    done = DeltaTable.forPath(warehouse.spark, warehouse.path(table.name)).optimize().executeCompaction()
    return done.select("metrics.numFilesRemoved").collect()[0][0]


def _vacuum(warehouse: Warehouse, table: Table, hours: int) -> None:
    # It lists with 10,000 tasks by default.
    tasks = str(warehouse.spark.sparkContext.defaultParallelism)
    with session_setting(warehouse.spark, "spark.sql.sources.parallelPartitionDiscovery.parallelism", tasks):
        DeltaTable.forPath(warehouse.spark, warehouse.path(table.name)).vacuum(hours)
