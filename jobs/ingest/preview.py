"""`ingest --dry-run`: what a file would give."""

from pyspark.sql import functions as F

from jobs.core.frames import cached, to_rows
from jobs.core.job import Counts
from jobs.core.options import RunOptions
from jobs.core.warehouse import Warehouse
from jobs.ingest import verdicts
from jobs.ingest.inputs import Input
from schemas.inputs import ITEMS

ROWS_SHOWN = 5
REJECTIONS_SHOWN = 3
_RAW_CHARS = 200


def preview(warehouse: Warehouse, options: RunOptions, given: Input, source: str) -> Counts:
    """The counts and columns, with the first `rows`, the first `rejected` for each reason, and any `refusals`."""
    settings, stored = options.settings.ingest, warehouse.read(given.table)
    with cached(given.judge(given.rows, stored)) as judged:
        counts = verdicts.counted(judged)
        shown = [name for name in given.table.column_names if name in judged.columns and name != "source"]
        kept = judged.where(F.col("verdict") == "kept").orderBy("file", "line", shown[0]).select(*shown)
        rejected = [
            judged.where(F.col("reason") == reason)
            .orderBy("file", "line")
            .select("reason", "file", "line", F.left("raw_row", F.lit(_RAW_CHARS)).alias("raw_row"))
            for reason in counts["reasons"]
        ]
        found: Counts = counts | {
            "columns": given.columns,
            "rows": to_rows(kept.limit(ROWS_SHOWN)),
            "rejected": [row for rows in rejected for row in to_rows(rows.limit(REJECTIONS_SHOWN))],
            "refusals": [],
        }
        if verdicts.unexpected_rejections(counts) > settings.max_rejected_share * counts["rows_read"]:
            found["refusals"].append(f"more than {settings.max_rejected_share:.0%} of its rows are rejected")
        if given.table is ITEMS and warehouse.version(ITEMS):
            own, is_snapshot = stored.where(F.col("source") == source), bool(given.mode["is_snapshot"])
            fates = verdicts.with_survival(own, judged, "item_id", is_snapshot=is_snapshot)
            items, found["deleted"] = fates.agg(F.count("*"), F.count_if(~F.col("stays"))).collect()[0]
            if (
                is_snapshot
                and not given.mode["allow_deletions"]
                and found["deleted"] > settings.max_deleted_share * items
            ):
                found["refusals"].append(
                    f"it deletes {found['deleted']:,} of {items:,} items, which takes --allow-deletions"
                )
    return found
