"""Cluster ids that last: the larger part of a merge or a split keeps the id, and none goes to another product."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from jobs.clusters.components import Keep
from jobs.core.frames import from_rows
from schemas.clusters import CLUSTER_CHANGES

_CLUSTER = "lowest_item_id"


def with_cluster_ids(
    linked: DataFrame, stored: DataFrame | None, revision: int, keep: Keep, claimed: DataFrame | None = None
) -> tuple[DataFrame, DataFrame]:
    """Return the rows of `product_clusters` for the `linked` offers, and of `cluster_changes` without their time.

    `stored` holds the earlier rows of those offers and of deleted ones. A given cluster takes the user's id.
    `claimed` has the `cluster_id` that each offer counts towards, where that is not simply its stored one.
    """
    linked = linked.withColumns({name: F.col(name).cast("string") for name in ("listing_id", "component_hash")})
    if stored is None:
        rows = linked.withColumn("cluster_id", F.coalesce("given", _fresh_id(revision)))
        return rows, from_rows(linked.sparkSession, CLUSTER_CHANGES)

    def parts_of(offers: DataFrame) -> DataFrame:
        before = offers.select("item_id", F.col("cluster_id").alias("old_id"))
        # Deleted offers make up a part too, whose cluster is null.
        by_part = before.join(linked, "item_id", "left").groupBy("old_id", _CLUSTER, "given")
        largest_first = Window.partitionBy("old_id").orderBy(F.col(_CLUSTER).isNull(), F.desc("offers"), _CLUSTER)
        return keep(
            by_part.agg(F.count("*").alias("offers")).withColumn("is_largest", F.row_number().over(largest_first) == 1)
        )

    parts = parts_of(stored)
    given_ids = linked.select(F.col("given").alias("old_id"))
    claims = (
        (parts if claimed is None else parts_of(claimed)).where("is_largest").join(given_ids, "old_id", "left_anti")
    )
    heirs = claims.groupBy(_CLUSTER).agg(F.min_by("old_id", F.struct(-F.col("offers"), "old_id")).alias("inherited"))

    def named(clusters: DataFrame, name: str) -> DataFrame:
        return clusters.join(heirs, _CLUSTER, "left").withColumn(
            name, F.coalesce("given", "inherited", _fresh_id(revision))
        )

    lives_on = F.bool_or(F.col("old_id").eqNullSafe(F.col("successor_id"))).over(Window.partitionBy("old_id"))
    is_deleted = F.col(_CLUSTER).isNull()
    change = (
        F.when(is_deleted, F.when(F.col("is_largest"), "retired"))
        .when(F.col("old_id") == F.col("successor_id"), None)
        .when(F.col("is_largest") & ~lives_on, "merged")
        .otherwise("split")
    )
    changes = named(parts, "successor_id").select(
        F.lit(revision).alias("revision"),
        F.col("old_id").alias("cluster_id"),
        change.alias("change"),
        "successor_id",
        "offers",
    )
    return named(linked, "cluster_id"), changes.where(F.col("change").isNotNull())


def _fresh_id(revision: int) -> Column:
    return F.substring(F.sha2(F.concat(F.lit(f"{revision} "), F.col(_CLUSTER)), 256), 1, 16)
