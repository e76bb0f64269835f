"""Accounts for every row that was read: kept, a repeat of a kept row, or rejected with a reason."""

from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from jobs.core.changes import Replace
from jobs.core.job import Counts
from jobs.core.run import Run
from schemas.inputs import REJECTED_ROWS
from schemas.table import Check, Table

DEFAULT_SOURCE = "default"


def first_broken(rules: Mapping[str, Column]) -> Column:
    """The row's parsing problem, or else the name of the first rule whose condition is true, or null."""
    return F.coalesce("problem", *(F.when(is_broken, reason) for reason, is_broken in rules.items()))


def in_source(file_id: Column, source: str) -> Column:
    """The id that the warehouse uses. Null if blank."""
    return F.when(file_id != "", file_id if source == DEFAULT_SOURCE else F.concat(F.lit(f"{source}:"), file_id))


def content_digest(rows: DataFrame) -> str:
    """Equal for inputs with the same rows, in any order."""
    row_hash = F.xxhash64(F.to_json(F.struct(*(name for name in rows.columns if name not in ("file", "line")))))
    return str(rows.agg(F.sum(row_hash.cast("decimal(38,0)"))).collect()[0][0])


def with_verdicts(rows: DataFrame, key: Sequence[str], values: Sequence[str]) -> DataFrame:
    """Add `verdict`, and give a `reason` to all sound rows that share a key but differ in `values` or soundness."""
    content = F.when(F.col("problem").isNull(), F.sha2(F.to_json(F.struct(*values, "reason")), 256))
    same_key = Window.partitionBy(*key)
    compared = rows.withColumn("content", content).withColumns(
        {
            "differs": F.min("content").over(same_key) != F.max("content").over(same_key),
            "occurrence": F.row_number().over(same_key.orderBy(F.col("content").asc_nulls_last())),
        }
    )
    judged = compared.withColumn("reason", F.coalesce("reason", F.when(F.col("differs"), "conflicting_id")))
    verdict = F.when(F.col("reason").isNotNull(), "rejected").when(F.col("occurrence") > 1, "repeat").otherwise("kept")
    raw_row = F.when(F.col("reason").isNotNull(), F.col("raw_row"))
    return judged.withColumns({"verdict": verdict, "raw_row": raw_row}).drop("content", "differs", "occurrence")


def gate_rejections(run: Run, table: Table, judged: DataFrame) -> Counts:
    """The counts of the verdicts, unless too many rows were rejected."""
    tally = judged.groupBy("verdict", "reason").count().orderBy(F.desc("count"), "reason").collect()
    verdicts = {row.verdict: row["count"] for row in tally}
    reasons = {row.reason: row["count"] for row in tally if row.reason}
    advice = (
        f"Reasons: {', '.join(f'{reason} {count:,}' for reason, count in reasons.items())}. Mend the file or its "
        "column mapping, or raise ingest.max_rejected_share."
    )
    accepted = Check("row_is_accepted", "reason IS NULL", run.settings.ingest.max_rejected_share, advice=advice)
    run.check(
        table,
        judged.select("reason", F.substring_index("file", "/", -1).alias("file"), "line", "raw_row"),
        accepted,
    )
    return {
        "rows_read": sum(row["count"] for row in tally),
        "rows_kept": verdicts.get("kept", 0),
        "repeats": verdicts.get("repeat", 0),
        "rows_rejected": sum(reasons.values()),
        "reasons": reasons,
    }


def rejections(run: Run, table: Table, judged: DataFrame, *, source: str, path: str, is_snapshot: bool) -> Replace:
    replaced = {"target": table.name, "source": source} | ({} if is_snapshot else {"input": path})
    labels = {name: F.lit(value) for name, value in {**replaced, "input": path, "at": run.at}.items()}
    return Replace(REJECTED_ROWS, judged.where(F.col("verdict") == "rejected").withColumns(labels), replaced)


def changed_rows(rows: DataFrame, stored: DataFrame, table: Table) -> DataFrame:
    """The rows that the table lacks, or has with other values."""
    same = [
        rows[name] == stored[name] if name in table.key else rows[name].eqNullSafe(stored[name])
        for name in table.column_names
    ]
    return rows.join(stored, same, "left_anti")
