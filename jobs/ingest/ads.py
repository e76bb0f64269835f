"""From a snapshot of the ads to their history in `ads`."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from jobs.core.changes import Merge
from jobs.core.job import Counts
from jobs.core.run import Run
from jobs.ingest import values, verdicts
from jobs.ingest.catalog import MAX_ID_CHARS, MAX_TITLE_CHARS
from schemas.inputs import ADS
from schemas.table import Check
from udfs.columns import over_batches
from udfs.ingest import TARGETING_DDL, read_targeting

USUAL_NAMES = {
    "ad_id": "id|creative_id",
    "title": "ad_title|headline",
    "landing_text": "landing_page_text|description",
    "category": "industry",
    "advertiser_id": "advertiser",
    "targeting": "target|targets|audience",
    "starts_at": "start|start_at|start_date|start_time",
    "ends_at": "end|end_at|end_date|end_time",
}
VALUE_COLUMNS = [name for name in ADS.column_names if name not in ("ad_id", "valid_from", "valid_to", "source")]


def cleaned_ads(rows: DataFrame, *, source: str) -> DataFrame:
    """From rows with their amounts and times: the values of `ads`, `is_deleted`, and the `reason` to reject each."""
    new = {name: values.one_line(F.col(name)) for name in ("category", "advertiser_id")} | {
        "title": values.headline(F.col("title")),
        "landing_text": values.prose(F.col("landing_text")),
        "ad_id": verdicts.in_source(F.col("ad_id"), source),
        "realigned_id": verdicts.in_source(F.col("realigned_id"), source),
        "item_id": verdicts.in_source(values.whole_id(F.col("item_id")), source),
        "bid": F.col("amount"),
        "starts_at": F.col("read_starts_at"),
        "ends_at": F.col("read_ends_at"),
        "targeting": over_batches(read_targeting, TARGETING_DDL)("targeting"),
    }
    deleted = F.col("deleted")
    is_deleted = F.coalesce(values.flag(deleted), F.lit(False))
    unreadable = {
        f"bad_{name}": ~is_deleted & ~values.is_blank(F.col(name)) & new[name].isNull()
        for name in ("bid", "starts_at", "ends_at", "targeting")
    }
    reason = verdicts.first_broken(
        {
            "missing_ad_id": new["ad_id"].isNull(),
            "ad_id_rounded_by_spreadsheet": values.is_rounded(F.col("ad_id")),
            "ad_id_too_long": F.length(new["ad_id"]) > MAX_ID_CHARS,
            "bad_deleted": ~values.is_blank(deleted) & values.flag(deleted).isNull(),
            "missing_title": ~is_deleted & new["title"].isNull(),
            "title_too_long": ~is_deleted & (F.length(new["title"]) > MAX_TITLE_CHARS),
            **unreadable,
        }
    )
    return rows.withColumns({**new, "is_deleted": is_deleted, "reason": reason, "source": F.lit(source)})


def judged_ads(rows: DataFrame, _stored: DataFrame, *, source: str) -> DataFrame:
    return verdicts.with_verdicts(cleaned_ads(rows, source=source), ["ad_id"], [*VALUE_COLUMNS, "is_deleted"])


def publish_ads(run: Run, judged: DataFrame, *, path: str, source: str, allow_deletions: bool) -> Counts:
    at = F.lit(run.at)
    current = run.read(ADS).where(F.col("valid_to").isNull() & (F.col("source") == source))
    fates = run.keep(verdicts.with_survival(current, judged, "ad_id", is_snapshot=True))
    if run.version(ADS) and not allow_deletions:
        named = judged.select("ad_id", F.lit(True).alias("is_named")).distinct()
        running = fates.where(~F.coalesce(F.col("ends_at") <= at, F.lit(False))).join(named, "ad_id", "left")
        advice = "The file lacks these running ads, so nothing was changed. If they are gone, pass --allow-deletions."
        run.check(
            ADS,
            running.select("ad_id", "title", (F.col("stays") | F.isnotnull("is_named")).alias("_stays")),
            Check("ad_stays", "_stays", run.settings.ingest.max_deleted_share, advice=advice),
        )

    live = judged.where((F.col("verdict") == "kept") & ~F.col("is_deleted"))
    new = run.keep(verdicts.changed_rows(live, fates, ADS, ignoring=["valid_from", "valid_to"]))
    deleted = fates.where(~F.col("stays"))
    ended = deleted.unionByName(fates.join(new, "ad_id", "left_semi"))
    begun = new.withColumns({"valid_from": at, "valid_to": F.lit(None).cast("timestamp")})
    closed = ended.where(F.col("valid_from") < at).withColumn("valid_to", at)
    run.publish(
        verdicts.rejections(run, ADS, judged, source=source, path=path, is_snapshot=True),
        # A version from this same `at` was never valid: a new one takes its key, or it goes.
        Merge(
            ADS,
            closed.select(*ADS.column_names).unionByName(begun.select(*ADS.column_names)),
            deleted.where(F.col("valid_from") == at),
        ),
    )
    return {"added_or_changed": new.count(), "deleted": deleted.count()}
