"""Reads judged queries into `query_labels`. Labels add up from file to file."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from jobs.files.fields import mapped_parts
from jobs.ingest import values, verdicts
from jobs.ingest.inputs import Input
from jobs.ingest.reading import Reader, Reading
from jobs.ingest.result import Ingested
from schemas.inputs import QUERY_LABELS

MAX_QUERY_CHARS = 5_000
USUAL_NAMES = {
    "query": "search_term|search_query|query_text|keyword",
    "item_id": "product_id|product_uid|sku",
    "relevance": "rating|grade",
}


def cleaned_labels(rows: DataFrame, *, source: str) -> DataFrame:
    """Give each row the values of `query_labels`, `is_deleted`, and the `reason` to reject it, if any."""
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


class Queries(Input):
    table = QUERY_LABELS
    settings_used = ("queries",)

    def read(self, reader: Reader, last: Ingested | None) -> Reading:
        required = ["query", "item_id"]
        return reader.read(mapped_parts(self.settings.queries, "ingest.queries", required, usual_names=USUAL_NAMES))

    def judge(self, rows: DataFrame, stored: DataFrame) -> DataFrame:
        return verdicts.judged_additions(QUERY_LABELS, cleaned_labels(rows, source=self.source))
