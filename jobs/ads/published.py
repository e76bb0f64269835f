"""What one published hour holds, for exports and training tables."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from jobs.ads.history import ads_as_of, labels_in_use, last_hour
from jobs.core.warehouse import Warehouse
from schemas.ad_index import AD_INDEX_HOURS, INT_ABS_INDEX
from schemas.inputs import ADS
from sidmill.errors import NotReadyError


@dataclass(frozen=True)
class PublishedHour:
    warehouse: Warehouse
    row: dict[str, Any]
    """Of `ad_index_hours`."""

    @classmethod
    def at(cls, warehouse: Warehouse, at: datetime | None) -> Self:
        """The newest hour, or the newest at that time."""
        row = last_hour(warehouse.read_version(AD_INDEX_HOURS, warehouse.require(AD_INDEX_HOURS)), at)
        if row is None:
            raise NotReadyError(f"No hour of the ad index is as old as {at}. Run `sidmill ad-index --at TIME` for it.")
        return cls(warehouse, row)

    def of_hour(self, rows: DataFrame) -> DataFrame:
        return rows.where(F.col("hour") == F.lit(self.row["hour"]))

    def labels(self, ad_labels: DataFrame, vocabularies: DataFrame) -> DataFrame:
        """`labels_in_use` under the hour's labeller and vocabulary."""
        vocabulary = vocabularies.where(F.col("version") == self.row["vocabulary_version"])
        return labels_in_use(ad_labels, vocabulary, labeler=self.row["labeler"], at=self.row["as_of"])

    def postings(self) -> DataFrame:
        """One row for each key and ad, with all that serving needs of the ad."""
        keys = self.of_hour(self.warehouse.read(INT_ABS_INDEX))
        ads = ads_as_of(self.warehouse.read(ADS), self.row["as_of"])
        return keys.select("intent", "abstract", F.explode("ad_ids").alias("ad_id")).join(
            ads.select("ad_id", "title", "item_id", "bid", "starts_at", "ends_at", "targeting"), "ad_id"
        )
