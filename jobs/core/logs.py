"""Appends to `runs` and `quality_results`, and reads them for people. No job decides anything by them."""

from collections.abc import Sequence
from typing import Any

from pyspark.sql import Window
from pyspark.sql import functions as F

from jobs.core.changes import Insert, commit
from jobs.core.frames import from_rows, to_rows
from jobs.core.gate import CheckResult
from jobs.core.warehouse import Warehouse
from schemas.logs import QUALITY_RESULTS, RUNS

RunRow = dict[str, Any]


def recent_runs(warehouse: Warehouse, limit: int) -> list[RunRow]:
    """Return the last `limit` runs of each job and scope, oldest first."""
    newest_first = Window.partitionBy("job", "scope").orderBy(F.desc("finished_at"))
    ranked = warehouse.read(RUNS).withColumn("age", F.row_number().over(newest_first))
    return to_rows(ranked.where(F.col("age") <= limit).drop("age", "settings").orderBy("finished_at"))


def last_checks(warehouse: Warehouse) -> list[dict[str, Any]]:
    """Return the rows of `quality_results` from each table's last gate."""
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
        for table, rows in ((QUALITY_RESULTS, outcomes), (RUNS, [run])):
            if rows:
                commit(warehouse, Insert(table, from_rows(warehouse.spark, table, rows).coalesce(1)), note)
