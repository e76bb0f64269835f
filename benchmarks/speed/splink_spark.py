"""Runs Splink on Spark, from `items` to stored clusters, with the comparisons of the DuckDB peer."""

import logging
import time

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from benchmarks.clusters_splink import title_comparisons
from benchmarks.speed.timing import Figures
from jobs.core.session import start_spark
from jobs.core.warehouse import Warehouse
from schemas.inputs import ITEMS

# A word in more titles than this blocks only together with another.
MAX_BLOCK = 40
THRESHOLD = 0.999
_JACCARD = "size(array_intersect(words_l, words_r)) / size(array_union(words_l, words_r))"


def link_with_splink(warehouse: str, out: str) -> Figures:
    import splink
    from splink.backends.spark import SparkAPI

    spark = start_spark({"sql.ansi.enabled": "false"})
    spark.sparkContext.setCheckpointDir(f"{out}/checkpoints")
    started = time.monotonic()
    _records(Warehouse(spark, warehouse).read(ITEMS)).write.parquet(f"{out}/records")
    database = SparkAPI(spark_session=spark, register_udfs_automatically=False)
    by_two_words = splink.block_on("rarest", "second")
    settings = splink.SettingsCreator(
        link_type="dedupe_only",
        unique_id_column_name="item_id",
        comparisons=title_comparisons(_JACCARD),
        blocking_rules_to_generate_predictions=[by_two_words, splink.block_on("keys", arrays_to_explode=["keys"])],
        retain_matching_columns=False,
    )
    linker = splink.Linker(database.register(spark.read.parquet(f"{out}/records")), settings, log_level=logging.ERROR)

    training_started = time.monotonic()
    linker.training.estimate_probability_two_random_records_match([by_two_words], recall=0.5)
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6, seed=1)
    linker.training.estimate_parameters_using_expectation_maximisation(
        splink.block_on("key"), estimate_without_term_frequencies=True
    )
    training_seconds = time.monotonic() - training_started

    predictions = linker.inference.predict()
    found = linker.clustering.cluster_pairwise_predictions_at_threshold(predictions, THRESHOLD).as_spark_dataframe()
    found.select("item_id", "cluster_id").write.parquet(f"{out}/clusters")
    seconds = time.monotonic() - started
    return {"seconds": seconds, "training_seconds": training_seconds, "pairs": predictions.as_spark_dataframe().count()}


def _records(items: DataFrame) -> DataFrame:
    """Return each title's words, its model numbers, and its four rarest words that another title has too."""
    found = F.regexp_extract_all(F.regexp_replace(F.lower("title"), "[-/.]", ""), F.lit(r"[\p{L}\p{N}]+"), 0)
    titles = items.select("item_id", F.array_distinct(found).alias("words"))
    uses = titles.select("item_id", F.explode("words").alias("word"))
    shared = uses.join(uses.groupBy("word").count().where("count > 1"), "word")
    by_rarity = shared.groupBy("item_id").agg(F.sort_array(F.collect_list(F.struct("count", "word"))).alias("ranked"))
    words = F.col("ranked.word")
    keys = F.filter(F.slice("ranked", 1, 4), lambda entry: entry["count"] <= MAX_BLOCK)["word"]
    return titles.join(by_rarity, "item_id", "left").select(
        "item_id",
        "words",
        F.filter(words, lambda word: (F.length(word) > 3) & word.rlike(r"\d")).alias("codes"),
        F.slice(words, 1, 4).alias("rare"),
        keys.alias("keys"),
        F.get(keys, 0).alias("key"),
        F.get(words, 0).alias("rarest"),
        F.get(words, 1).alias("second"),
    )
