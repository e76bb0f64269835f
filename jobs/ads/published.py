"""What one published hour holds, for exports and training tables."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from jobs.ads.history import ads_as_of, labels_in_use, last_hour, vocabulary_at, with_content_hash
from jobs.core.options import RunOptions
from jobs.core.warehouse import Warehouse
from schemas.ad_index import AD_INDEX_HOURS, INT_ABS_INDEX, INTENT_VOCABULARY
from schemas.inputs import ADS
from sidmill.errors import NotReadyError


@dataclass(frozen=True)
class PublishedHour:
    warehouse: Warehouse
    row: dict[str, Any]
    """The hour's row of `ad_index_hours`."""

    @classmethod
    def at(cls, warehouse: Warehouse, at: datetime | None) -> Self:
        """Find the newest hour, or the newest at that time."""
        row = last_hour(warehouse.read_version(AD_INDEX_HOURS, warehouse.require(AD_INDEX_HOURS)), at)
        if row is None:
            raise NotReadyError(f"No hour of the ad index is as old as {at}. Run `sidmill ad-index --at TIME` for it.")
        return cls(warehouse, row)

    def of_hour(self, rows: DataFrame) -> DataFrame:
        return rows.where(F.col("hour") == F.lit(self.row["hour"]))

    def labels(self, ad_labels: DataFrame, vocabularies: DataFrame) -> DataFrame:
        """Return the labels in use under the hour's labeller and vocabulary."""
        vocabulary = vocabularies.where(F.col("version") == self.row["vocabulary_version"])
        return labels_in_use(ad_labels, vocabulary, labeler=self.row["labeler"], at=self.row["as_of"])

    def postings(self) -> DataFrame:
        """Return one row for each key and ad, with all that serving needs of the ad."""
        keys = self.of_hour(self.warehouse.read(INT_ABS_INDEX))
        ads = ads_as_of(self.warehouse.read(ADS), self.row["as_of"])
        return keys.select("intent", "abstract", F.explode("ad_ids").alias("ad_id")).join(
            ads.select("ad_id", "title", "item_id", "bid", "starts_at", "ends_at", "targeting"), "ad_id"
        )


def current_ads(warehouse: Warehouse, options: RunOptions, rows: DataFrame) -> DataFrame:
    return ads_as_of(rows, options.given_at)


def current_vocabulary(warehouse: Warehouse, options: RunOptions, rows: DataFrame) -> DataFrame:
    return vocabulary_at(rows, options.given_at)[1]


def latest_hour(warehouse: Warehouse, options: RunOptions, rows: DataFrame) -> DataFrame:
    return PublishedHour.at(warehouse, options.given_at).of_hour(rows)


def current_labels(warehouse: Warehouse, options: RunOptions, rows: DataFrame) -> DataFrame:
    labels = PublishedHour.at(warehouse, options.given_at).labels(rows, warehouse.read(INTENT_VOCABULARY))
    ads = with_content_hash(ads_as_of(warehouse.read(ADS), options.given_at)).select("ad_id", "content_hash")
    return ads.join(labels, "content_hash").select("*", F.inline("keys")).select("ad_id", *rows.columns)
