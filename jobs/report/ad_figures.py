"""The report's figures on the ad index."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from jobs.ads.history import ads_as_of
from jobs.core.frames import to_rows
from jobs.core.warehouse import Warehouse
from jobs.report.catalog_figures import EXAMPLES, clipped
from schemas.ad_index import AD_INDEX_HOURS, INT_ABS_INDEX, UNLABELLED_ADS
from schemas.inputs import ADS

HOURS_SHOWN = 168
HOURS_OF_CHURN = 24


def ad_figures(warehouse: Warehouse) -> dict[str, Any]:
    hours = to_rows(warehouse.read(AD_INDEX_HOURS).orderBy(F.desc("hour")).limit(HOURS_SHOWN))[::-1]
    index, is_newest = warehouse.read(INT_ABS_INDEX), F.col("hour") == F.lit(hours[-1]["hour"])
    sized = index.where(is_newest).select(
        "intent", "abstract", F.size("ad_ids").alias("ads"), F.get("ad_ids", 0).alias("ad_id")
    )
    order = [F.desc("ads"), F.col("intent"), F.col("abstract")]
    titles = ads_as_of(warehouse.read(ADS), hours[-1]["as_of"]).select("ad_id", "title")
    crowded = titles.join(F.broadcast(sized.orderBy(*order).limit(EXAMPLES)), "ad_id").orderBy(*order)
    unlabelled = warehouse.read(UNLABELLED_ADS).where(is_newest).groupBy("reason").count()
    return {
        "hours": [{name: row[name] for name in ("hour", "live_ads", "indexed_ads", "keys")} for row in hours],
        "crowded_keys": to_rows(crowded.select(clipped("intent"), clipped("abstract"), "ads", clipped("title"))),
        "unlabelled": {row["reason"]: row["count"] for row in to_rows(unlabelled.orderBy("reason"))},
        "churn": churn(index, [row["hour"] for row in hours[-HOURS_OF_CHURN - 1 :]]),
    }


def churn(index: DataFrame, hours: Sequence[datetime]) -> list[dict[str, Any]]:
    """Count the (key, ad) pairs that each hour after the first has `added` and `removed` since the hour before."""
    if len(hours) < 2:
        return []
    postings = index.where(F.col("hour").isin(*hours)).select(
        "hour", "intent", "abstract", F.explode("ad_ids").alias("ad_id")
    )
    seen = postings.groupBy("intent", "abstract", "ad_id").agg(F.collect_set("hour").alias("hours"))
    steps = [[F.array_contains("hours", F.lit(hour)) for hour in pair] for pair in pairwise(hours)]
    changes = (
        F.struct(F.count_if(now & ~before).alias("added"), F.count_if(before & ~now).alias("removed"))
        for before, now in steps
    )
    (row,) = to_rows(seen.agg(F.array(*changes).alias("changes")))
    return [{"hour": hour, **change} for hour, change in zip(hours[1:], row["changes"], strict=True)]
