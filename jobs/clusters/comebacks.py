"""Gives a product that comes back the cluster id that it had."""

from functools import partial

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from jobs.clusters.components import Keep
from udfs.columns import over_batches
from udfs.same_product import are_same_products

_WAS = ["item_id", "cluster_id", "listing_id", "clustered_title"]


def former_rows(stored: DataFrame, rows: DataFrame, revision: int) -> DataFrame:
    """Return the rows of `former_clusters` for the stored offers that are gone, or have another listing or id now."""
    changed = stored.join(rows, ["item_id", "cluster_id", "listing_id"], "left_anti")
    return changed.select(F.lit(revision).alias("revision"), *_WAS)


def claimed_ids(
    linked: DataFrame, stored: DataFrame, everyone: DataFrame, former: DataFrame, min_title_overlap: float, keep: Keep
) -> DataFrame | None:
    """Return the `cluster_id` that each offer counts towards, or None if no product has come back.

    `linked` has the offers that were linked again, `stored` their earlier rows, and `everyone` all offers' rows.
    """
    now = linked.select(
        "item_id", F.col("listing_id").cast("string").alias("listing_now"), F.col("clustered_title").alias("title_now")
    )
    own_past = former.join(now, "item_id", "left_semi")
    if own_past.isEmpty():
        return None
    # Null stands for the stored row, which is newer than any revision.
    past = own_past.unionByName(stored.select(*_WAS).join(own_past, "item_id", "left_semi"), allowMissingColumns=True)
    is_same_listing = F.col("listing_id") == F.col("listing_now")
    is_same = over_batches(partial(are_same_products, min_title_overlap), "boolean")
    titles = (F.struct(F.coalesce(name, F.lit("")).alias("title")) for name in ("clustered_title", "title_now"))
    alike = keep(past.join(now, "item_id").where(is_same_listing | (F.isnotnull("clustered_title") & is_same(*titles))))

    def best(rows: DataFrame) -> DataFrame:
        closest_first = Window.partitionBy("item_id").orderBy(~is_same_listing, F.desc_nulls_first("revision"))
        return rows.withColumn("rank", F.row_number().over(closest_first)).where("rank = 1").drop("rank")

    returned = best(alike).where(F.isnotnull("revision"))
    # An offer that never changed, but whose cluster took another id when its mates did, comes back with them.
    returned = best(alike.join(returned.select("revision", "cluster_id"), ["revision", "cluster_id"], "left_semi"))

    # An id stays with the offers that have held it all along.
    gone_or_changed = stored.join(now, "item_id", "left").where(~is_same_listing.eqNullSafe(True)).select("item_id")
    steady = everyone.join(gone_or_changed.union(returned.select("item_id")), "item_id", "left_anti")
    comebacks = keep(returned.select("item_id", "cluster_id").join(steady, "cluster_id", "left_anti"))
    # An offer that rejoins those holders counts towards their id, and not towards the one that it had meanwhile.
    links = linked.select("item_id", "lowest_item_id")
    holders = steady.select("item_id", "cluster_id").join(links, "item_id")
    rejoining = returned.join(links, "item_id").join(holders, ["cluster_id", "lowest_item_id"], "left_semi")
    claims = comebacks.unionByName(rejoining.select("item_id", "cluster_id"))
    others = stored.join(claims, "item_id", "left_anti").join(comebacks, "cluster_id", "left_anti")
    return others.select("item_id", "cluster_id").unionByName(claims)
