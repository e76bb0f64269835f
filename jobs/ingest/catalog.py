"""From a snapshot, or a file of changes, to `items`."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from jobs.core.changes import Merge
from jobs.core.job import Counts
from jobs.core.run import Run
from jobs.ingest import values, verdicts
from schemas.inputs import ITEMS
from schemas.table import Check

MAX_ID_CHARS = 1_000
MAX_TITLE_CHARS = 5_000
VALUE_COLUMNS = [name for name in ITEMS.column_names if name not in ("item_id", "source")]


def cleaned_items(rows: DataFrame, stored: DataFrame, *, source: str, is_snapshot: bool) -> DataFrame:
    """Each row with the values of `items`, `is_deleted`, and the `reason` to reject it, if any.

    In a file of changes, a column that is left out keeps its stored value.
    """
    identified = rows.withColumns(
        {name: verdicts.in_source(F.col(name), source) for name in ("item_id", "realigned_id")}
        | {"has_rounded_id": values.is_rounded(F.col("item_id"))}
    )
    remembered = ["source"] if is_snapshot else ["source", *VALUE_COLUMNS]
    joined = identified.join(stored.select("item_id", F.struct(*remembered).alias("stored")), "item_id", "left")

    price, available, deleted = F.col("price"), F.col("available"), F.col("deleted")
    new: dict[str, Column] = {name: values.one_line(F.col(name)) for name in VALUE_COLUMNS} | {
        **{name: values.headline(F.col(name)) for name in ("title", "brand", "category")},
        "description": values.prose(F.col("description")),
        "price": F.col("amount"),
        "currency": F.coalesce(F.upper(values.one_line(F.col("currency"))), values.currency_in(price)),
        # An apostrophe is how a spreadsheet is told to keep leading zeros.
        "gtin": F.when(~values.is_rounded(F.col("gtin")), values.one_line(F.regexp_replace("gtin", "^'", ""))),
        "mpn": F.when(~values.is_rounded(F.col("mpn")), values.one_line(F.col("mpn"))),
        "group_id": F.when(~values.is_rounded(F.col("group_id")), values.one_line(F.col("group_id"))),
        "available": F.coalesce(values.flag(available), F.lit(True)),
    }
    if not is_snapshot:
        for name, value in new.items():
            is_left_out = F.col(name).isNull() & F.col("stored").isNotNull()
            kept = F.coalesce(value, F.col("stored.currency")) if name == "currency" else F.col(f"stored.{name}")
            new[name] = F.when(is_left_out, kept).otherwise(value)

    is_deleted = F.coalesce(values.flag(deleted), F.lit(False))
    reason = verdicts.first_broken(
        {
            "missing_item_id": F.col("item_id").isNull(),
            "item_id_rounded_by_spreadsheet": F.col("has_rounded_id"),
            "item_id_too_long": F.length("item_id") > MAX_ID_CHARS,
            "item_id_of_another_source": F.col("stored.source") != source,
            "bad_deleted": ~values.is_blank(deleted) & values.flag(deleted).isNull(),
            "missing_title": ~is_deleted & new["title"].isNull(),
            "title_too_long": ~is_deleted & (F.length(new["title"]) > MAX_TITLE_CHARS),
            "bad_price": ~is_deleted & ~values.is_blank(price) & ~F.coalesce(F.col("amount") < 1e18, F.lit(False)),
            "bad_available": ~is_deleted & ~values.is_blank(available) & values.flag(available).isNull(),
        }
    )
    return joined.withColumns({**new, "is_deleted": is_deleted, "reason": reason, "source": F.lit(source)}).drop(
        "stored"
    )


def judged_items(rows: DataFrame, stored: DataFrame, *, source: str, is_snapshot: bool) -> DataFrame:
    cleaned = cleaned_items(rows, stored, source=source, is_snapshot=is_snapshot)
    return verdicts.with_verdicts(cleaned, ITEMS.key, [*VALUE_COLUMNS, "is_deleted"])


def publish_catalog(
    run: Run, judged: DataFrame, *, path: str, source: str, is_snapshot: bool, allow_deletions: bool
) -> Counts:
    stored, deleted_ids = run.read(ITEMS), None
    if run.version(ITEMS):
        own = stored.where(F.col("source") == source).select("item_id", "title")
        fates = run.keep(verdicts.with_survival(own, judged, "item_id", is_snapshot=is_snapshot))
        if is_snapshot and not allow_deletions:
            advice = (
                "The snapshot would delete these items, so nothing was changed. If that is right, pass "
                "--allow-deletions. For a file of changed rows use --changes, and for another shop use --source NAME."
            )
            limit = run.settings.ingest.max_deleted_share
            run.check(
                ITEMS,
                fates.withColumnRenamed("stays", "_stays"),
                Check("item_stays", "_stays", limit, advice=advice),
            )
        deleted_ids = fates.where(~F.col("stays"))

    live = judged.where((F.col("verdict") == "kept") & ~F.col("is_deleted"))
    _, changed = run.publish(
        verdicts.rejections(run, ITEMS, judged, source=source, path=path, is_snapshot=is_snapshot),
        Merge(ITEMS, verdicts.changed_rows(live, stored, ITEMS), deleted_ids),
    )
    return {
        "added_or_changed": changed,
        "deleted": 0 if deleted_ids is None else deleted_ids.count(),
    }
