"""Which rows of the ad index `maintain` removes."""

from datetime import timedelta

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from jobs.ads.history import with_content_hash
from jobs.core.frames import to_rows
from jobs.core.run import Run
from schemas.ad_index import AD_INDEX_HOURS
from schemas.inputs import ADS
from schemas.table import Table


def old_hours(run: Run, table: Table) -> Column | None:
    """An hour leaves the list of hours first, so that the list never names one whose index is gone."""
    listed = [row["hour"] for row in to_rows(run.warehouse.read(AD_INDEX_HOURS).select("hour"))]
    if not listed:
        return None
    cutoff = min(max(listed), run.at - timedelta(run.settings.maintain.hour_days))
    still_listed = [] if table is AD_INDEX_HOURS else [hour for hour in listed if hour < cutoff]
    return (F.col("hour") < F.lit(cutoff)) & ~F.col("hour").isin(still_listed)


def unused_texts(run: Run, table: Table) -> DataFrame:
    since = F.lit(run.at - timedelta(run.settings.maintain.label_days))
    recent = with_content_hash(run.warehouse.read(ADS).where(F.isnull("valid_to") | (F.col("valid_to") > since)))
    return run.warehouse.read(table).select("content_hash").distinct().join(recent, "content_hash", "left_anti")
