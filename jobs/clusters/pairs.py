"""Candidate pairs: finding them, comparing their two ends, and scoring them among their rivals.

Compared pairs travel as lists: a row has a `listing_id`, and an array for each of `PAIR`.
"""

from pyspark import Broadcast
from pyspark.sql import DataFrame, GroupedData
from pyspark.sql import functions as F

from jobs.clusters.listings import PROFILE
from sidmill.matching.context import FLOOR
from sidmill.matching.scoring import Model
from udfs import matching
from udfs.matching import PAIR

# A Python task has a fixed cost of about a tenth of a shard's.
SHARDS_PER_TASK = 6


def nearest_pairs(
    listings: DataFrame, model: Broadcast[Model], limit: int, shards: int, is_increment: bool
) -> DataFrame:
    """Return each listing's `limit` nearest titles, among the pairs of which one end `is_new`."""

    def in_their_blocks(some: DataFrame) -> DataFrame:
        return some.select("listing_id", F.col("shard").alias("home"), "terms", "is_new").mapInArrow(
            lambda batches: matching.blocks(batches, model.value.counts, is_increment), matching.BLOCKS_DDL
        )

    members = in_their_blocks(listings)
    if is_increment:
        members = members.join(in_their_blocks(listings.where("is_new")), "block", "left_semi")
    in_blocks = by_shard(members.withColumn("shard", F.pmod("block", F.lit(shards)).cast("int")), shards).applyInArrow(
        lambda shard: matching.near(shard, model.value.counts, limit), matching.NEAR_DDL
    )
    return by_shard(in_blocks, shards).applyInArrow(lambda shard: matching.nearest(shard, limit), matching.NEAREST_DDL)


def compared_pairs(nearest: DataFrame, listings: DataFrame, model: Broadcast[Model], shards: int) -> DataFrame:
    """Return each listing's pairs as lists with their likeness, without most of those too unlike to matter."""
    ends = nearest.select("shard", "other_id").union(nearest.where("rank = 1").select("shard", "listing_id"))
    profiles = ends.toDF("shard", "listing_id").distinct().join(listings.select("listing_id", *PROFILE), "listing_id")
    # The columns get fresh aliases, since Spark confuses the columns of two sides that stem from one frame.
    profiles = profiles.select(*(F.col(name).alias(name) for name in profiles.columns))
    return (
        by_shard(nearest.drop("cosine"), shards)
        .cogroup(by_shard(profiles, shards))
        .applyInArrow(lambda pairs, ends: matching.compare(pairs, ends, model.value), matching.COMPARED_DDL)
    )


def scored_pairs(lists: DataFrame, listings: DataFrame, model: Broadcast[Model], shards: int) -> DataFrame:
    """Return the scored `candidates` of these `listings`. A pair's score depends on the other pairs of both ends."""
    homes = listings.select("listing_id", "shard")
    own = lists.join(homes, "listing_id", "inner")
    partners = own.select("shard", F.inline(F.arrays_zip("other_id", "likeness"))).where(F.col("likeness") > FLOOR)
    other_ends = partners.select(F.col("other_id").alias("listing_id"), "shard").subtract(homes)
    theirs = lists.join(other_ends, "listing_id", "inner")
    both = own.withColumn("is_own", F.lit(True)).unionByName(theirs.withColumn("is_own", F.lit(False)))
    scored = by_shard(both, shards).applyInArrow(lambda shard: matching.score(shard, model.value), matching.SCORED_DDL)
    return scored.select("listing_id", F.arrays_zip(*PAIR, "score").alias("candidates"))


def by_shard(rows: DataFrame, shards: int) -> GroupedData:
    """Group the rows by shard, in a set number of tasks.

    Spark would size the tasks by the rows' bytes, which are few for the work that they cause.
    """
    cores = rows.sparkSession.sparkContext.defaultParallelism
    tasks = min(shards, cores * max(1, shards // (SHARDS_PER_TASK * cores)))
    return rows.repartitionById(tasks, "shard").groupBy("shard")
