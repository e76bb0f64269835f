"""The `embed` job: a vector for each item text that has none yet."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from conf.semantic_ids import EmbedSettings
from jobs.core.changes import Insert
from jobs.core.executors import chunks_of, model_tasks
from jobs.core.job import job
from jobs.core.memory import recall, settings_in_force
from jobs.core.options import RunOptions
from jobs.core.progress import Progress, log
from jobs.core.results import Line, Result
from jobs.core.run import Run
from jobs.core.shipping import shipped_encoder
from jobs.core.warehouse import Warehouse
from jobs.registry import Registry
from schemas.inputs import ITEMS
from schemas.semantic_ids import ITEM_EMBEDDINGS
from schemas.table import Table
from sidmill.encoder import CATALOG, Encoders, EncoderSpec
from sidmill.errors import InputError, NotReadyError
from sidmill.hub import pin
from udfs.embed import EMBEDDED_DDL, embed_texts, encoder_parameters

# No tokenizer fits this many characters in a token, on average. Text past it would only be cut later.
CHARS_PER_TOKEN = 16
# Fewer texts than this take less time than it takes a second worker to load the model.
TEXTS_PER_TASK = 1_000
# The catalog encoder is so quick that commits of the usual size would take most of its time.
CATALOG_CHUNK_FACTOR = 50
MIN_CHUNK = 10_000
_TEXT_RECIPE, _PREFIXES = ("columns", "max_tokens"), {"item_prefix", "query_prefix"}


class Embedded(Result):
    rate_of = "texts_embedded"
    texts_embedded: int
    awaits_tokenizer: bool = False

    def lines(self, is_unchanged: bool) -> Iterator[Line]:
        if self.awaits_tokenizer:
            yield "Encoder", "the first tokenizer trains one on the catalog, and then embeds the items"
        else:
            yield "Embedded", f"{0 if is_unchanged else self.texts_embedded:,} new texts"


def encoder_in_force(warehouse: Warehouse, options: RunOptions) -> EncoderSpec:
    return chosen_encoder(settings_in_force(warehouse, options).embed, Registry.read(warehouse))


def encoders_in_force(warehouse: Warehouse, options: RunOptions) -> Encoders:
    return chosen_encoders(settings_in_force(warehouse, options).embed, Registry.read(warehouse))


def _wanted_encoders(run: Run) -> dict[str, EncoderSpec]:
    """Return the encoders of each tokenizer in use, and any pretrained one that the next tokenizer would read."""
    registry = Registry.read(run.warehouse)
    wanted = [spec for version in registry.in_use for spec in registry.load(version).encoders]
    upcoming = chosen_encoders(run.settings.embed, registry).pretrained
    return {recipe_name(spec): spec for spec in (*wanted, *filter(None, [upcoming]))}


@job(
    reads=[ITEMS],
    writes=[ITEM_EMBEDDINGS],
    settings=["embed"],
    cadence="daily",
    parameters=lambda run: {"encoders": sorted(_wanted_encoders(run))},
    preflight=encoders_in_force,
)
def embed(run: Run) -> Embedded:
    """Embed the item texts that have no vector yet."""
    if not (wanted := _wanted_encoders(run)):
        return Embedded(texts_embedded=0, awaits_tokenizer=True)
    return Embedded(texts_embedded=sum(_embed_missing(run, spec) for spec in wanted.values()))


def awaits_catalog_vectors(registry: Registry) -> bool:
    """Return whether a tokenizer in use has a catalog encoder that no finished `embed` has run."""
    last = recall(registry.warehouse).last_runs.get("embed")
    finished = last.parameters.get("encoders", []) if last else []
    in_use = (spec for version in registry.in_use for spec in registry.encoders_of(version))
    return any(spec.is_catalog and recipe_name(spec) not in finished for spec in in_use)


def chosen_encoder(settings: EmbedSettings, registry: Registry) -> EncoderSpec:
    """Return the active tokenizer's pretrained encoder with whatever the user set, so a default re-embeds nothing."""
    recipe = _recipe(settings, registry)
    if (active := registry.active()) and (stored := registry.load(active).encoders.pretrained):
        keeps_model = "model" not in settings.model_fields_set or settings.model == stored.model
        if keeps_model and settings.revision in (None, stored.revision):
            return replace(stored, **recipe, **settings.model_dump(include=_PREFIXES, exclude_unset=True))
    model, revision = pin(settings.model, settings.revision)
    return EncoderSpec(model=model, revision=revision, **recipe, **settings.model_dump(include=_PREFIXES))


def chosen_encoders(settings: EmbedSettings, registry: Registry) -> Encoders:
    """Return what a new tokenizer would read. Its catalog encoder is still to be trained."""
    active = registry.active()
    has_model = "model" in settings.model_fields_set or (active and registry.encoders_of(active).pretrained)
    choice = settings.encoders or ("both" if has_model else "catalog")
    return Encoders(
        None if choice == "pretrained" else EncoderSpec(model=CATALOG, revision="", **_recipe(settings, registry)),
        None if choice == "catalog" else chosen_encoder(settings, registry),
    )


def _recipe(settings: EmbedSettings, registry: Registry) -> dict[str, Any]:
    """Return the settings that make an item's text. Those that are unset are the active tokenizer's."""
    active = registry.active()
    inherited = registry.encoders_of(active).main if active else settings
    return {name: getattr(settings if name in settings.model_fields_set else inherited, name) for name in _TEXT_RECIPE}


def recipe_name(spec: EncoderSpec) -> str:
    """Encoders with one name need the same rows of `item_embeddings`."""
    return f"{spec.id} of {', '.join(spec.columns)}"


def item_text(columns: Sequence[str]) -> Column:
    """Join the columns that have a value, without a brand or part number that the title already holds."""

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
        f"Some items have no embedding from {spec.label} yet. Run `{options.command('embed')}` first, "
        "with the same settings."
    )


def current_vectors(warehouse: Warehouse, options: RunOptions, rows: DataFrame) -> DataFrame:
    registry = Registry.read(warehouse)
    own = registry.encoders_of(registry.in_use[0]).catalog if registry.rows else None
    encoder = encoders_in_force(warehouse, options).pretrained or own or encoder_in_force(warehouse, options)
    vectors = rows.where(F.col("model") == encoder.id)
    if vectors.isEmpty():
        raise InputError(f"There are no embeddings from {encoder.model}. Give the embed settings that made them.")
    contents = with_content(warehouse.read(ITEMS), encoder).select("item_id", "content_hash")
    return contents.join(vectors, "content_hash").select("item_id", *ITEM_EMBEDDINGS.column_names)


def unused_vectors(run: Run, table: Table) -> DataFrame | None:
    """Return the keys of the vectors that no live item needs under a tokenizer that can still be promoted."""
    warehouse, registry = run.warehouse, Registry.read(run.warehouse)
    promotable = [registry.encoders_of(version).pretrained for version in set(registry.versions) - registry.retired()]
    # A catalog encoder's vectors are quick to compute again, and each weekly candidate has its own.
    in_use = [registry.encoders_of(version).catalog for version in registry.in_use]
    recipes = {recipe_name(encoder): encoder for encoder in (*promotable, *in_use) if encoder}
    last = recall(warehouse).last_runs.get(embed.key)
    # Vectors for other settings than any tokenizer's await one that is still to be trained.
    if not (recipes and last and recipes.keys() >= set(last.parameters["encoders"])):
        return None
    needed = (
        with_content(warehouse.read(ITEMS), encoder).select(F.lit(encoder.id).alias("model"), "content_hash")
        for encoder in recipes.values()
    )
    is_a_tokenizers = F.col("model").isin([row["encoder"] for row in registry.rows])
    known = warehouse.read(table).where(is_a_tokenizers | F.col("model").startswith(f"{CATALOG}@"))
    return run.keep(known.select(*table.key).join(reduce(DataFrame.union, needed), list(table.key), "left_anti"))


def _embed_missing(run: Run, spec: EncoderSpec) -> int:
    settings = run.settings.embed
    texts = with_content(run.read(ITEMS), spec).select("content_hash", "text")
    missing = run.keep(texts.join(vectors_of(run.read(ITEM_EMBEDDINGS), spec), "content_hash", "left_anti").distinct())
    total = missing.count()
    if not total:
        return 0
    log.info(f"embed: {total:,} new texts for {spec.label}")
    cores, factor = run.spark.sparkContext.defaultParallelism, CATALOG_CHUNK_FACTOR if spec.is_catalog else 1
    chunk_size = factor * (settings.chunk_size or max(MIN_CHUNK, TEXTS_PER_TASK * cores))
    tasks = min(cores, math.ceil(min(total, chunk_size) / TEXTS_PER_TASK))
    shipped = shipped_encoder(run.spark, spec)
    if not spec.is_catalog:
        tasks = model_tasks(run.spark, tasks, partial(encoder_parameters, shipped))
    encode = partial(embed_texts, spec=shipped, precision=settings.precision, batch_size=settings.batch_size)
    progress = Progress("embed", total, "texts")
    for chunk in chunks_of(missing, total, chunk_size, tasks, may_grow=not settings.chunk_size):
        # Texts of one length share a batch, which spares padding. The hash makes the batches repeatable.
        batched = chunk.sortWithinPartitions(F.length("text"), "content_hash")
        vectors = batched.mapInArrow(encode, EMBEDDED_DDL).withColumn("model", F.lit(spec.id))
        if run.version(ITEM_EMBEDDINGS) or not chunk.isEmpty():
            progress.advance(*run.publish(Insert(ITEM_EMBEDDINGS, vectors)))
    return total


def with_own_vectors(items: DataFrame, item_vectors: DataFrame) -> DataFrame:
    return items.join(item_vectors.select("item_id", F.col("vector").alias("own_vector")), "item_id", "left")
