"""Candidate pairs: finding them, comparing their two ends, and scoring them among their rivals."""

from pyspark import Broadcast
from pyspark.sql import DataFrame, GroupedData, Window
from pyspark.sql import functions as F

from jobs.clusters.listings import PROFILE
from sidmill.matching.context import FLOOR
from sidmill.matching.scoring import Model
from udfs import matching


def nearest_pairs(
    listings: DataFrame, model: Broadcast[Model], limit: int, shards: int, is_increment: bool
) -> DataFrame:
    """Each listing's `limit` nearest titles, among the pairs of which one end `is_new`."""

    def in_their_blocks(some: DataFrame) -> DataFrame:
        return some.select("listing_id", "terms", "is_new").mapInArrow(
            lambda batches: matching.blocks(batches, model.value.counts, is_increment), matching.BLOCKS_DDL
        )

    members = in_their_blocks(listings)
    if is_increment:
        members = members.join(in_their_blocks(listings.where("is_new")), "block", "left_semi")
    in_blocks = by_shard(members.withColumn("shard", F.pmod("block", F.lit(shards)).cast("int")), shards).applyInArrow(
        lambda shard: matching.nearest(shard, model.value.counts, limit), matching.NEAREST_DDL
    )
    # Two listings meet in several blocks. Clustering by listing first lets both steps share one shuffle.
    once = in_blocks.repartition(shards, "listing_id").dropDuplicates(["listing_id", "other_id"])
    nearest_first = Window.partitionBy("listing_id").orderBy(F.desc("cosine"), "other_id")
    return once.withColumn("rank", F.row_number().over(nearest_first)).where(F.col("rank") <= limit)


def compared_pairs(nearest: DataFrame, listings: DataFrame, model: Broadcast[Model], shards: int) -> DataFrame:
    """The pairs with their likeness, without most of those that are too unlike to matter."""
    pairs = nearest.select("listing_id", "other_id", "rank").join(
        listings.select("listing_id", "shard"), "listing_id", "inner"
    )
    needed = pairs.select("shard", F.explode(F.array("listing_id", "other_id")).alias("listing_id")).distinct()
    profiles = needed.join(listings.select("listing_id", *PROFILE), "listing_id", "inner")
    # Fresh names, since Spark confuses the columns of two sides that stem from one frame.
    profiles = profiles.select(*(F.col(name).alias(name) for name in profiles.columns))
    return (
        by_shard(pairs, shards)
        .cogroup(by_shard(profiles, shards))
        .applyInArrow(lambda pairs, ends: matching.compare(pairs, ends, model.value), matching.COMPARED_DDL)
    )


def scored_pairs(pairs: DataFrame, listings: DataFrame, model: Broadcast[Model], shards: int) -> DataFrame:
    """Each pair with its `score`, which depends on the other pairs of both its ends."""
    homes = listings.select("listing_id", "shard")
    own = pairs.join(homes, "listing_id", "inner")
    is_alike = F.col("likeness") > FLOOR
    visitors = own.where(is_alike).select(F.col("other_id").alias("listing_id"), "shard").subtract(homes)
    theirs = pairs.where(is_alike).join(visitors, "listing_id", "inner")
    both = own.withColumn("is_own", F.lit(True)).unionByName(theirs.withColumn("is_own", F.lit(False)))
    return by_shard(both, shards).applyInArrow(lambda shard: matching.score(shard, model.value), matching.SCORED_DDL)


def by_shard(rows: DataFrame, shards: int) -> GroupedData:
    """With a set number of tasks: Spark would size them by their bytes, which are few for the work they cause."""
    return rows.repartitionById(shards, "shard").groupBy("shard")
