"""Which labels are positive, and which split a query is in. Every training table gets both from here."""

from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from conf.semantic_ids import TrainingSettings
from sidmill.prompts import split_of
from udfs.columns import over_values


def judged_labels(labels: DataFrame, settings: TrainingSettings) -> DataFrame:
    """Add `weight` and `split`."""
    split = over_values(
        partial(split_of, test_share=settings.test_share, validation_share=settings.validation_share), "string"
    )
    return with_weights(labels, settings.min_relevance).withColumn("split", split("query"))


def with_weights(labels: DataFrame, min_relevance: float | None) -> DataFrame:
    """Add `weight`: from 0.5 to 1 for a positive label, and null for a lower one."""
    lowest, highest = labels.agg(F.min("relevance"), F.max("relevance")).collect()[0]
    if highest is None:
        return labels.withColumn("weight", F.lit(1.0))
    threshold = (lowest + highest) / 2 if min_relevance is None else min_relevance
    relevance = F.col("relevance")
    graded = 0.5 + 0.5 * (relevance - threshold) / (highest - threshold) if highest > threshold else F.lit(1.0)
    return labels.withColumn("weight", F.when(relevance.isNull(), 1.0).when(relevance >= threshold, graded))
