"""Links scored listings into clusters, one connected component at a time."""

from pyspark import Broadcast
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from conf.clusters import ClustersSettings
from jobs.clusters.components import Keep, components
from jobs.clusters.pairs import by_shard
from sidmill.matching.scoring import Model
from udfs.matching import LINKED_DDL, link

_HARD_KEYS = ("gtin", "mpn", "group")


def in_components(listings: DataFrame, settings: ClustersSettings, keep: Keep) -> DataFrame:
    """Return what linkage needs of each listing, with a `component_hash`. No cluster spans two values of that hash.

    The hash covers all that decides a component's clusters, so an unchanged one need not be linked again.
    """
    listings = _without_placeholder_keys(listings, settings.max_offers_per_key)
    offers = listings.select("listing_id", "title_key", F.inline("offers"))
    title_keys = ["title_key"] if settings.one_offer_per_seller else []
    shared = _keys(offers, [*_HARD_KEYS, "given", "label_group", *title_keys])
    by_key = shared.select(
        F.min("listing_id").over(Window.partitionBy("key")).alias("a"), F.col("listing_id").alias("b")
    )
    pairs = listings.select("listing_id", F.inline("candidates")).where(F.col("score") >= settings.threshold)
    edges = by_key.where(F.col("a") != F.col("b")).union(pairs.select("listing_id", "other_id"))

    placed = listings.join(components(edges, keep).withColumnRenamed("node", "listing_id"), "listing_id", "left")
    scored = ["candidates.other_id", "candidates.score"]
    content = F.xxhash64("model_id", "listing_id", F.to_json("offers"), *scored)
    component_hash = F.bit_xor(content).over(Window.partitionBy(F.coalesce("component", "listing_id")))
    return placed.select("listing_id", "terms", "title_key", "offers", *scored, component_hash.alias("component_hash"))


def linked_offers(placed: DataFrame, model: Broadcast[Model], settings: ClustersSettings, shards: int) -> DataFrame:
    """Return one row for each offer. The offers of one cluster share `lowest_item_id`."""
    threshold, seller_rule = settings.threshold, settings.one_offer_per_seller
    sharded = placed.withColumn("shard", F.pmod("component_hash", F.lit(shards)).cast("int"))
    return by_shard(sharded, shards).applyInArrow(
        lambda shard: link(shard, model.value, threshold, seller_rule), LINKED_DDL
    )


def _keys(offers: DataFrame, kinds: list[str]) -> DataFrame:
    keys = F.array_compact(F.array(*(_key(kind, F.col(kind)) for kind in kinds)))
    return offers.select("listing_id", F.explode(keys).alias("key"))


def _key(kind: str, value: Column) -> Column:
    return F.concat(F.lit(f"{kind} "), value)


def _without_placeholder_keys(listings: DataFrame, max_offers: int) -> DataFrame:
    """Set to null each hard key that more than `max_offers` offers have.

    There are at most three such keys for every `max_offers` offers, so the driver can hold them.
    """
    keys = _keys(listings.select("listing_id", F.inline("offers")), list(_HARD_KEYS))
    crowded = keys.groupBy("key").count().where(F.col("count") > max_offers).toArrow()["key"].to_pylist()
    if not crowded:
        return listings

    def cleaned(offer: Column) -> Column:
        for kind in _HARD_KEYS:
            offer = offer.withField(kind, F.when(~_key(kind, offer[kind]).isin(crowded), offer[kind]))
        return offer

    return listings.withColumn("offers", F.transform("offers", cleaned))
