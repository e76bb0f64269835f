"""The `tokenizer` job: trains the first tokenizer, and later ones when asked."""

from functools import partial

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from jobs.core.changes import Merge
from jobs.core.frames import from_rows
from jobs.core.job import Counts, Job, Outcome
from jobs.core.options import RunOptions
from jobs.core.progress import log
from jobs.core.run import Run
from jobs.core.warehouse import Warehouse
from jobs.embed import chosen_encoder, require_vectors, vectors_of, with_content
from jobs.registry import Registry, folder_of
from schemas.inputs import ITEMS
from schemas.semantic_ids import ITEM_EMBEDDINGS, TOKENIZERS
from sidmill.errors import InputError
from sidmill.spelling import Spelling
from sidmill.tokenizers import Tokenizer, rq_kmeans
from udfs.arrays import to_matrix

JOB = Job(name="tokenizer", reads=[ITEMS, ITEM_EMBEDDINGS], writes=[TOKENIZERS], sections=["tokenizer", "embed"])
NEWEST = "newest"


def tokenizer(
    spark: SparkSession, options: RunOptions, *, retrain: bool = False, promote: str | None = None
) -> Outcome:
    """The first tokenizer is active at once. A later one waits until `promote` names it, or is "newest"."""
    registry = Registry.read(Warehouse(spark, options.warehouse))
    if promote not in (None, NEWEST, *registry.versions):
        known = ", ".join([*registry.versions, NEWEST])
        raise InputError(f"There is no tokenizer {promote}. --promote takes one of: {known}.")
    if (active := registry.active()) and not (retrain or promote):
        log.info("tokenizer: keeping %s", active)
        if unused := _settings_that_differ(options, registry, registry.load(active)):
            log.warning(
                f"Warning: it was made with other {unused} settings. To use yours, run "
                f"`{options.command('tokenizer --retrain')}` with them."
            )
        return Outcome("skipped", {"active": active})
    return JOB.run(
        spark,
        options,
        partial(_update, retrain=retrain, promote=promote),
        parameters={"retrain": retrain, "promote": promote},
    )


def sampled_contents(contents: DataFrame, size: int, seed: int) -> DataFrame:
    """Up to `size` distinct hashes. A text that many items share counts once, so that it cannot own a codeword."""
    return (
        contents.select("content_hash")
        .distinct()
        .orderBy(F.xxhash64("content_hash", F.lit(seed)), "content_hash")
        .limit(size)
    )


def _update(run: Run, retrain: bool, promote: str | None) -> Counts:
    registry = Registry.read(run.warehouse)
    active = registry.active()
    events: dict[str, bool] = {}
    if retrain or active is None:
        trained = _train(run, registry)
        registry.save(trained)
        events[trained.version] = active is None
    if promote:
        events[[*registry.versions, *events][-1] if promote == NEWEST else promote] = True

    rows = []
    for version, is_promoted in events.items():
        if version != active:
            stored = registry.load(version)
            # A row of the same `at` is overwritten, and must not lose its promotion to a mere retraining.
            if is_promoted or not any(
                row["tokenizer_version"] == version and row["at"] == run.at for row in registry.rows
            ):
                rows.append(
                    {
                        "tokenizer_version": version,
                        "at": run.at,
                        "sequence": max((row["sequence"] for row in (*registry.rows, *rows)), default=0) + 1,
                        "promoted": is_promoted,
                        "kind": stored.kind,
                        "encoder": stored.encoder.id,
                        "folder": folder_of(version),
                        "catalog_items": stored.catalog_items,
                    }
                )
    run.publish(Merge(TOKENIZERS, from_rows(run.spark, TOKENIZERS, rows)))
    return dict(zip(["active", "candidate"], Registry.read(run.warehouse).in_use, strict=False))


def _train(run: Run, registry: Registry) -> Tokenizer:
    settings = run.settings.tokenizer
    encoder = chosen_encoder(run.settings.embed, registry)
    items = run.read(ITEMS)
    sample = run.keep(sampled_contents(with_content(items, encoder), settings.sample_size, settings.seed))
    require_vectors(run, sample, encoder)
    collected = vectors_of(run.read(ITEM_EMBEDDINGS), encoder).join(sample, "content_hash", "left_semi").toArrow()
    if not collected.num_rows:
        raise InputError("The catalog has no items to train on. Run `sidmill ingest --catalog FILE` first.")
    vectors = np.concatenate([to_matrix(chunk) for chunk in collected.sort_by("content_hash")["embedding"].chunks])
    return Tokenizer(
        kind=settings.kind,
        encoder=encoder,
        spelling=Spelling(levels=settings.levels, codewords=settings.codewords, template=settings.token_template),
        catalog_items=items.count(),
        weights=rq_kmeans.train(vectors, levels=settings.levels, codewords=settings.codewords, seed=settings.seed),
    )


def _settings_that_differ(options: RunOptions, registry: Registry, active: Tokenizer) -> str:
    settings, spelling = options.settings.tokenizer, active.spelling
    made_with = {
        "kind": active.kind,
        "levels": spelling.levels,
        "codewords": spelling.codewords,
        "token_template": spelling.template,
    }
    differs = {
        "tokenizer": any(
            getattr(settings, name) != made_with[name] for name in settings.model_fields_set & set(made_with)
        ),
        "embed": chosen_encoder(options.settings.embed, registry) != active.encoder,
    }
    return " and ".join(section for section, is_different in differs.items() if is_different)
