"""The `training-tables` job: examples that lead from an item's text, or from a query, to a SID."""

from collections.abc import Sequence
from functools import partial

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from conf.semantic_ids import TrainingSettings
from jobs.core.changes import Replace
from jobs.core.job import Counts, Job, Outcome
from jobs.core.options import RunOptions
from jobs.core.progress import log
from jobs.core.run import Run
from jobs.embed import item_text
from jobs.registry import Registry
from jobs.sids import live_sids
from schemas.inputs import ITEMS, QUERY_LABELS
from schemas.semantic_ids import ITEM_SIDS, TOKENIZERS
from schemas.training import TRAIN_PRODUCT2CODE, TRAIN_QUERY2CODE
from sidmill.errors import InputError
from sidmill.prompts import product_prompt, query_prompt, split_of
from udfs.columns import over_values

JOB = Job(
    name="training-tables",
    reads=[ITEMS, ITEM_SIDS, TOKENIZERS],
    may_read=[QUERY_LABELS],
    writes=[TRAIN_QUERY2CODE, TRAIN_PRODUCT2CODE],
    sections=["training"],
    needs_inputs_as_of=True,
)


def training_tables(spark: SparkSession, options: RunOptions) -> Outcome:
    return JOB.run(spark, options, _build)


def product2code(coded_items: DataFrame, columns: Sequence[str], settings: TrainingSettings) -> DataFrame:
    """From items with their `sid`."""
    prompt = over_values(partial(product_prompt, max_chars=settings.max_prompt_chars), "string")
    return coded_items.select(
        prompt(item_text(columns)).alias("prompt"),
        F.col("sid").alias("completion"),
        "item_id",
        F.lit("train").alias("split"),
    )


def with_weights(labels: DataFrame, min_relevance: float | None) -> DataFrame:
    """Add `weight`: from 0.5 to 1 for a positive label, and null for a lower one."""
    lowest, highest = labels.agg(F.min("relevance"), F.max("relevance")).collect()[0]
    if highest is None:
        return labels.withColumn("weight", F.lit(1.0))
    threshold = (lowest + highest) / 2 if min_relevance is None else min_relevance
    relevance = F.col("relevance")
    graded = 0.5 + 0.5 * (relevance - threshold) / (highest - threshold) if highest > threshold else F.lit(1.0)
    return labels.withColumn("weight", F.when(relevance.isNull(), 1.0).when(relevance >= threshold, graded))


def query2code(positives: DataFrame, settings: TrainingSettings) -> DataFrame:
    """From labels with their `weight` and `sid`."""
    prompt = over_values(partial(query_prompt, max_chars=settings.max_prompt_chars), "string")
    split = over_values(
        partial(split_of, test_share=settings.test_share, validation_share=settings.validation_share),
        "string",
    )
    return positives.select(
        prompt("query").alias("prompt"),
        F.col("sid").alias("completion"),
        "item_id",
        "query",
        "weight",
        split("query").alias("split"),
    )


def _build(run: Run) -> Counts:
    settings = run.settings.training
    registry = Registry.read(run.warehouse, run.version(TOKENIZERS))
    version = registry.in_use[0]
    columns = registry.load(version).encoder.columns
    sids = live_sids(run.read(ITEM_SIDS), version).select("item_id", "sid")
    coded_items = run.keep(run.read(ITEMS).select("item_id", *columns).join(sids, "item_id", "left"))
    if not coded_items.where(F.col("sid").isNull()).isEmpty():
        raise InputError(f"Some items have no SID from {version} yet. Run `{run.options.command('sids')}` first.")

    built_from: dict[str, Column] = {"tokenizer_version": F.lit(version)}
    built_from |= {f"{table.name}_version": F.lit(pinned.number) for table, pinned in run.inputs.items() if pinned}
    products = Replace(TRAIN_PRODUCT2CODE, product2code(coded_items, columns, settings).withColumns(built_from))
    if not run.version(QUERY_LABELS):
        return {"product2code_rows": run.publish(products)[0]}

    labels = with_weights(run.read(QUERY_LABELS), settings.min_relevance)
    coded_labels = labels.join(coded_items.select("item_id", "sid"), "item_id", "left")
    queries = Replace(
        TRAIN_QUERY2CODE,
        query2code(coded_labels.dropna(subset=["weight", "sid"]), settings).withColumns(built_from),
    )
    query_rows, product_rows = run.publish(queries, products)
    unknown, negative = coded_labels.agg(
        F.count_if(F.isnull("sid")), F.count_if(F.isnotnull("sid") & F.isnull("weight"))
    ).collect()[0]
    if unknown > query_rows + negative:
        log.warning("Warning: most labels name no live item. Were the queries ingested with the catalog's --source?")
    return {
        "product2code_rows": product_rows,
        "query2code_rows": query_rows,
        "labels_below_min_relevance": negative,
        "labels_without_live_item": unknown,
    }
