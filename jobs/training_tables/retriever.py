"""The retriever's examples, which lead from an item's text, or from a query, to a SID."""

from collections.abc import Sequence
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from jobs.embed import item_text
from sidmill.prompts import product_prompt, query_prompt
from udfs.columns import over_values


def product2code(coded_items: DataFrame, columns: Sequence[str], max_chars: int) -> DataFrame:
    """Make one example of each item, which must have its `sid`."""
    prompt = over_values(partial(product_prompt, max_chars=max_chars), "string")(item_text(columns))
    return coded_items.select(
        prompt.alias("prompt"), F.col("sid").alias("completion"), "item_id", F.lit("train").alias("split")
    )


def query2code(coded_labels: DataFrame, max_chars: int) -> DataFrame:
    """Make one example of each positive label whose item has a `sid`."""
    prompt = over_values(partial(query_prompt, max_chars=max_chars), "string")("query")
    positives = coded_labels.dropna(subset=["weight", "sid"])
    return positives.select(
        prompt.alias("prompt"), F.col("sid").alias("completion"), "item_id", "query", "segment", "weight", "split"
    )
