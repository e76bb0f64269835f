"""Trains a tokenizer on the driver, from a bounded sample of the warehouse."""

from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from jobs.core.progress import log
from jobs.core.run import Run
from jobs.embed import require_vectors
from jobs.training_tables.labels import judged_labels
from jobs.training_tables.tokenizer import clustered_items, query_vectors, tokenizer_rows, with_vectors
from schemas.clusters import PRODUCT_CLUSTERS
from schemas.inputs import EVENTS, ITEMS, QUERY_LABELS
from schemas.semantic_ids import ITEM_EMBEDDINGS
from sidmill.encoder import EncoderSpec
from sidmill.errors import InputError
from sidmill.tokenizers import Tokenizer
from sidmill.tokenizers.examples import Examples
from sidmill.tokenizers.train import fit_tokenizer


def sampled_items(clustered: DataFrame, size: int, seed: int, *, by_cluster: bool) -> DataFrame:
    """Sample up to `size` items by hash: whole clusters, or else one item for each distinct text."""
    if not by_cluster:
        first = clustered.groupBy("content_hash").agg(F.min("item_id").alias("item_id"))
        clustered = clustered.join(first, ["content_hash", "item_id"], "left_semi")
    return clustered.orderBy(F.xxhash64("cluster_id" if by_cluster else "content_hash", F.lit(seed)), "item_id").limit(
        size
    )


def train_on_sample(run: Run, encoder: EncoderSpec, out: Path) -> Tokenizer:
    settings = run.settings.tokenizer
    is_joint = settings.kind == "joint"
    if is_joint and settings.cluster_weight and not run.version(PRODUCT_CLUSTERS):
        log.warning(f"Warning: training without clusters. Codes are better after `{run.options.command('clusters')}`.")
    items = run.read(ITEMS)
    clustered = clustered_items(items, run.read(PRODUCT_CLUSTERS), encoder)
    sample = run.keep(sampled_items(clustered, settings.sample_size, settings.seed, by_cluster=is_joint))
    require_vectors(run.options, sample, run.read(ITEM_EMBEDDINGS), encoder)
    vectors = with_vectors(sample, run.read(ITEM_EMBEDDINGS), encoder).toArrow()
    if not vectors.num_rows:
        raise InputError("The catalog has no items to train on. Run `sidmill ingest --catalog FILE` first.")
    if not is_joint:
        return fit_tokenizer(Examples.of(vectors), encoder, settings, out, items.count())

    labels = judged_labels(run.read(QUERY_LABELS), run.read(EVENTS), run.at, run.settings.training)
    rows = tokenizer_rows(sample, labels).where(F.col("split") == "train").drop("text")
    # This keeps every item's own row, and at most as many pairs as the sample has items.
    rows = run.keep(
        rows.orderBy(F.col("query") != "", F.xxhash64("query"), "query", "item_id").limit(2 * settings.sample_size)
    )
    examples = Examples.of(vectors, rows.toArrow(), query_vectors(rows, encoder, run.settings.embed).toArrow())
    return fit_tokenizer(examples, encoder, settings, out, items.count())
