"""The `embed` job: a vector for each item text that has none yet."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from conf.semantic_ids import EmbedSettings
from jobs.core.changes import Insert
from jobs.core.job import Counts, Job, Outcome
from jobs.core.options import RunOptions
from jobs.core.progress import Progress, log
from jobs.core.run import Run
from jobs.core.shipping import shipped_encoder
from jobs.core.warehouse import Warehouse
from jobs.registry import Registry
from schemas.inputs import ITEMS
from schemas.semantic_ids import ITEM_EMBEDDINGS
from sidmill.encoder import EncoderSpec
from sidmill.errors import NotReadyError
from sidmill.hub import pin
from udfs.embed import EMBEDDED_DDL, embed_texts

JOB = Job(name="embed", reads=[ITEMS], writes=[ITEM_EMBEDDINGS])
# More than any tokenizer fits in a token, on average. Text past it would only be cut later.
CHARS_PER_TOKEN = 16
# Fewer texts than this take less time than it takes a second worker to load the model.
TEXTS_PER_TASK = 1_000


def embed(spark: SparkSession, options: RunOptions) -> Outcome:
    """Embed for the encoder of the settings, and for that of each tokenizer in use."""
    warehouse = Warehouse(spark, options.warehouse)
    warehouse.require(ITEMS)
    registry = Registry.read(warehouse)
    wanted = [
        *(registry.load(version).encoder for version in registry.in_use),
        chosen_encoder(options.settings.embed, registry),
    ]
    encoders = {recipe_name(spec): spec for spec in wanted}
    return JOB.run(
        spark,
        options,
        partial(_embed, encoders=list(encoders.values())),
        parameters={"encoders": sorted(encoders)},
    )


def chosen_encoder(settings: EmbedSettings, registry: Registry) -> EncoderSpec:
    """The active tokenizer's encoder with whatever the user set, so that leaving out a setting re-embeds nothing."""
    recipe = settings.model_dump(include={"columns", "max_tokens", "item_prefix", "query_prefix"})
    given = settings.model_fields_set
    if active := registry.active():
        stored = registry.load(active).encoder
        keeps_model = "model" not in given or settings.model == stored.model
        if keeps_model and settings.revision in (None, stored.revision):
            return replace(stored, **{name: value for name, value in recipe.items() if name in given})
    model, revision = pin(settings.model, settings.revision)
    return EncoderSpec(model=model, revision=revision, **recipe)


def recipe_name(spec: EncoderSpec) -> str:
    """Encoders with one name need the same rows of `item_embeddings`."""
    return f"{spec.id} of {', '.join(spec.columns)}"


def item_text(columns: Sequence[str]) -> Column:
    """The columns that have a value, without a brand or part number that the title already holds."""

    def is_news(name: str) -> Column:
        return ~F.contains(F.lower("title"), F.lower(name)) if name in ("brand", "mpn") else F.lit(True)

    return F.concat_ws(" | ", *(F.when(is_news(name), F.col(name)) for name in columns))


def with_content(items: DataFrame, spec: EncoderSpec) -> DataFrame:
    """Add the `text` that the encoder reads, and its `content_hash`."""
    texts = items.withColumn("text", F.substring(item_text(spec.columns), 1, spec.max_tokens * CHARS_PER_TOKEN))
    return texts.withColumn("content_hash", F.substring(F.sha2("text", 256), 1, 32))


def vectors_of(embeddings: DataFrame, spec: EncoderSpec) -> DataFrame:
    return embeddings.where(F.col("model") == spec.id).select("content_hash", "embedding")


def require_vectors(options: RunOptions, contents: DataFrame, embeddings: DataFrame, spec: EncoderSpec) -> None:
    """Stop unless every `content_hash` has its vector."""
    if not contents.join(vectors_of(embeddings, spec), "content_hash", "left_anti").isEmpty():
        raise not_embedded(options, spec)


def not_embedded(options: RunOptions, spec: EncoderSpec) -> NotReadyError:
    return NotReadyError(
        f"Some items have no embedding from {spec.model} yet. Run `{options.command('embed')}` first, "
        "with the same settings."
    )


def _embed(run: Run, encoders: Sequence[EncoderSpec]) -> Counts:
    return {"texts_embedded": sum(_embed_missing(run, spec) for spec in encoders)}


def _embed_missing(run: Run, spec: EncoderSpec) -> int:
    settings = run.settings.embed
    texts = with_content(run.read(ITEMS), spec).select("content_hash", "text")
    missing = run.keep(texts.join(vectors_of(run.read(ITEM_EMBEDDINGS), spec), "content_hash", "left_anti").distinct())
    total = missing.count()
    if not total:
        return 0
    log.info(f"embed: {total:,} new texts for {spec.model}")
    chunks = math.ceil(total / settings.chunk_size)
    tasks = min(run.spark.sparkContext.defaultParallelism, math.ceil(min(total, settings.chunk_size) / TEXTS_PER_TASK))
    encode = partial(
        embed_texts, spec=shipped_encoder(run.spark, spec), precision=settings.precision, batch_size=settings.batch_size
    )
    progress = Progress("embed", total, "texts")
    for chunk in range(chunks):
        of_chunk = missing.where(F.pmod(F.xxhash64("content_hash"), F.lit(chunks)) == chunk)
        # Texts of one length share a batch, which spares padding. The hash makes the batches repeatable.
        batched = of_chunk.repartition(tasks, "content_hash").sortWithinPartitions(F.length("text"), "content_hash")
        vectors = batched.mapInArrow(encode, EMBEDDED_DDL).withColumn("model", F.lit(spec.id))
        if run.version(ITEM_EMBEDDINGS) or not of_chunk.isEmpty():
            progress.advance(*run.publish(Insert(ITEM_EMBEDDINGS, vectors)))
    return total
