"""From a file of judged queries to `query_labels`. Labels add up from file to file."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from jobs.core.changes import Merge
from jobs.core.job import Counts
from jobs.core.run import Run
from jobs.ingest import values, verdicts
from schemas.inputs import QUERY_LABELS

MAX_QUERY_CHARS = 5_000


def cleaned_labels(rows: DataFrame, *, source: str) -> DataFrame:
    """Each row with the values of `query_labels`, `is_deleted`, and the `reason` to reject it, if any."""
    relevance, deleted = F.col("relevance"), F.col("deleted")
    query, item_id = values.one_line(F.col("query")), verdicts.in_source(F.col("item_id"), source)
    reason = verdicts.first_broken(
        {
            "missing_query": query.isNull(),
            "query_too_long": F.length(query) > MAX_QUERY_CHARS,
            "missing_item_id": item_id.isNull(),
            "bad_relevance": ~values.is_blank(relevance) & values.decimal(relevance).isNull(),
            "bad_deleted": ~values.is_blank(deleted) & values.flag(deleted).isNull(),
        }
    )
    return rows.withColumns(
        {
            "query": query,
            "item_id": item_id,
            "relevance": values.decimal(relevance),
            "segment": values.one_line(F.col("segment")),
            "is_deleted": F.coalesce(values.flag(deleted), F.lit(False)),
            "reason": reason,
        }
    )


def publish_queries(run: Run, rows: DataFrame, *, path: str, source: str) -> Counts:
    cleaned = cleaned_labels(rows, source=source)
    judged = run.keep(verdicts.with_verdicts(cleaned, QUERY_LABELS.key, ["relevance", "segment", "is_deleted"]))
    counts = verdicts.gate_rejections(run, QUERY_LABELS, judged)

    kept, stored = judged.where(F.col("verdict") == "kept"), run.read(QUERY_LABELS)
    deleted_keys = kept.where(F.col("is_deleted")).join(stored, list(QUERY_LABELS.key), "left_semi")
    _, changed = run.publish(
        verdicts.rejections(run, QUERY_LABELS, judged, source=source, path=path, is_snapshot=False),
        Merge(
            QUERY_LABELS,
            verdicts.changed_rows(kept.where(~F.col("is_deleted")), stored, QUERY_LABELS),
            deleted_keys,
        ),
    )
    return counts | {"added_or_changed": changed}
