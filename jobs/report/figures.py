"""Everything that the report shows. Each list has a bound, so that its size does not follow the catalog's."""

import json
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from jobs.clusters import Clustered
from jobs.core import logs
from jobs.core.frames import to_rows
from jobs.core.memory import recall
from jobs.core.options import RunOptions
from jobs.core.state import State
from jobs.core.warehouse import Warehouse
from jobs.report.ad_figures import ad_figures
from jobs.report.catalog_figures import clipped, cluster_figures, sid_figures
from jobs.sids import SidChanges, sids
from jobs.status import status_from
from schemas import TABLES
from schemas.ad_index import AD_INDEX_HOURS
from schemas.clusters import PRODUCT_CLUSTERS
from schemas.inputs import EVENTS, REJECTED_ROWS, USERS
from schemas.logs import QUALITY_RESULTS
from schemas.semantic_ids import SID_DIAGNOSTICS

RUNS_SHOWN = 60
REJECTIONS_SHOWN = 3


def figures_of(warehouse: Warehouse, options: RunOptions) -> dict[str, Any]:
    """A section is None while its tables do not exist."""
    runs, checks = logs.recent_runs(warehouse, RUNS_SHOWN), logs.last_checks(warehouse)
    status = status_from(warehouse, options, checks)
    return {
        "warehouse": options.warehouse,
        **status,
        "checks": checks,
        "rejected": _rejected(warehouse.read(REJECTED_ROWS)),
        "clusters": warehouse.version(PRODUCT_CLUSTERS) and cluster_figures(warehouse),
        "sids": warehouse.version(SID_DIAGNOSTICS) and sid_figures(warehouse),
        "churn": _churn(recall(warehouse)),
        "ads": warehouse.version(AD_INDEX_HOURS) and ad_figures(warehouse),
        "training": _splits(warehouse),
        "past_gates": _past_gates(warehouse.read(QUALITY_RESULTS)),
        "runs": [
            {name: run[name] for name in ("job", "scope", "at", "status", "seconds")}
            | {"counts": {name: count for name, count in json.loads(run["counts"]).items() if name != "columns"}}
            for run in runs
            if run["status"] != "skipped"
        ],
    }


def _churn(state: State) -> list[dict[str, Any]]:
    """Say how many ids the last runs of `sids` and `clusters` took away, and out of how many."""
    rows = []
    if last := state.last_runs.get(sids.key):
        changes = SidChanges.model_validate(last.result)
        before = changes.items + changes.retired - changes.assigned - changes.restored
        rows += [
            ("sids_replaced", changes.replaced, before),
            ("sids_deleted", changes.retired - changes.replaced, before),
        ]
    if last := state.last_runs.get("clusters"):
        clustered = Clustered.model_validate(last.result)
        rows.append(("cluster_ids_changed", clustered.offers_moved, clustered.offers))
    return [{"name": name, "items": count, "share": count / max(total, 1)} for name, count, total in rows]


def _rejected(rows: DataFrame) -> list[dict[str, Any]]:
    """A report is passed around, and outlives a user's deletion, so it quotes no row that may name a user."""
    rows = rows.withColumn(
        "raw_row", F.when(F.col("target").isin(USERS.name, EVENTS.name), "").otherwise(F.col("raw_row"))
    )
    group = Window.partitionBy("target", "reason")
    ranked = rows.withColumn("place", F.row_number().over(group.orderBy(F.desc("at"), "file", "line", "raw_row")))
    example = F.struct("place", clipped(F.substring_index("file", "/", -1), "file"), "line", clipped("raw_row"))
    by_reason = ranked.groupBy("target", "reason").agg(
        F.count("*").alias("rows"),
        F.sort_array(F.collect_list(F.when(F.col("place") <= REJECTIONS_SHOWN, example))).alias("examples"),
    )
    return to_rows(by_reason.orderBy(F.desc("rows"), "target", "reason"))


def _splits(warehouse: Warehouse) -> dict[str, dict[str, int]]:
    """Count the rows of each training table, by split."""
    tables = [table for name, table in TABLES.items() if name.startswith("train_") and warehouse.version(table)]
    sizes: dict[str, dict[str, int]] = {table.name: {} for table in tables}
    if tables:
        splits = (warehouse.read(table).select(F.lit(table.name).alias("name"), "split") for table in tables)
        for row in to_rows(reduce(DataFrame.union, splits).groupBy("name", "split").count()):
            sizes[row["name"]][row["split"]] = row["count"]
    return sizes


def _past_gates(results: DataFrame) -> list[dict[str, Any]]:
    by_time = results.groupBy("at").agg(F.count("*").alias("checks"), F.count_if(~F.col("passed")).alias("failed"))
    return to_rows(by_time.orderBy(F.desc("at")).limit(RUNS_SHOWN))[::-1]
