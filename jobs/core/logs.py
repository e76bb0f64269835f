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
# A long job gates each of its chunks, so one check may have several rows.
_LAST_CHECKS = """
SELECT table_name, check_name, severity, job, `at`, bool_and(passed) AS passed,
  sum(rows_checked) AS rows_checked, sum(rows_failed) AS rows_failed, max(examples) AS examples
FROM (
  SELECT results.*, finished_at, max(finished_at) OVER (PARTITION BY table_name) AS newest
  FROM quality_results AS results JOIN runs ON runs.run_id = results.run_id
)
WHERE finished_at = newest
GROUP BY table_name, check_name, severity, job, `at`
ORDER BY table_name, check_name
"""


def recent_runs(warehouse: Warehouse, limit: int) -> list[RunRow]:
    """Return the last `limit` runs of each job and scope, oldest first."""
    newest_first = Window.partitionBy("job", "scope").orderBy(F.desc("finished_at"))
    ranked = warehouse.read(RUNS).withColumn("age", F.row_number().over(newest_first))
    return to_rows(ranked.where(F.col("age") <= limit).drop("age", "settings").orderBy("finished_at"))


def last_checks(warehouse: Warehouse) -> list[dict[str, Any]]:
    """Return the rows of `quality_results` from each table's last gate."""
    results, runs = warehouse.version(QUALITY_RESULTS), warehouse.version(RUNS)
    return warehouse.query(_LAST_CHECKS, {QUALITY_RESULTS: results, RUNS: runs}) if results and runs else []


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
