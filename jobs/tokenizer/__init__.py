"""The `tokenizer` job: trains the first tokenizer, and trains, registers or promotes later ones when asked."""

import tempfile
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from jobs.core.changes import Merge
from jobs.core.frames import from_rows
from jobs.core.job import Counts, Job, Outcome
from jobs.core.options import RunOptions
from jobs.core.progress import log
from jobs.core.run import Run
from jobs.core.warehouse import Warehouse
from jobs.embed import chosen_encoder, embed
from jobs.registry import Registry, folder_of
from jobs.tokenizer.sample import train_on_sample
from schemas.clusters import PRODUCT_CLUSTERS
from schemas.inputs import EVENTS, ITEMS, QUERY_LABELS
from schemas.semantic_ids import ITEM_EMBEDDINGS, TOKENIZERS
from sidmill.errors import InputError
from sidmill.tokenizers import Tokenizer

TRAIN = Job(
    name="tokenizer",
    reads=[ITEMS, ITEM_EMBEDDINGS],
    may_read=[PRODUCT_CLUSTERS, QUERY_LABELS, EVENTS],
    writes=[TOKENIZERS],
    sections=["tokenizer", "embed", "training"],
)
REGISTER = Job(name="tokenizer", writes=[TOKENIZERS])
NEWEST = "newest"


def tokenizer(
    spark: SparkSession,
    options: RunOptions,
    *,
    retrain: bool = False,
    from_folder: str | PathLike[str] | None = None,
    promote: str | None = None,
) -> Outcome:
    """The first tokenizer is active at once. A later one waits until `promote` names it, or is "newest"."""
    if retrain and from_folder is not None:
        raise InputError("Give --retrain to train a tokenizer here, or --from for a trained one, not both.")
    registry = Registry.read(Warehouse(spark, options.warehouse))
    brought = None if from_folder is None else Tokenizer.load(registry.warehouse.files.on_driver(str(from_folder)))
    known = [*registry.versions, *([brought.version] if brought else []), NEWEST]
    if promote not in (None, *known):
        raise InputError(f"There is no tokenizer {promote}. --promote takes one of: {', '.join(known)}.")

    trains = retrain or not (brought or registry.rows or promote not in (None, NEWEST))
    if not (trains or brought or promote):
        # Asking for a kind that is not in use is asking for a candidate.
        asked = options.settings.tokenizer
        trains = "kind" in asked.model_fields_set and not any(row["kind"] == asked.kind for row in registry.rows)
        if not trains:
            log.info("tokenizer: keeping %s", registry.active())
            _warn_of_unused_settings(options, registry)
            return Outcome("skipped", _in_use(registry))
    work = partial(_update, trains=trains, retrain=retrain, brought=brought, promote=promote)
    parameters = {"from": brought and brought.version, "promote": promote, "trains": trains}
    outcome = (TRAIN if trains else REGISTER).run(spark, options, work, parameters=parameters)
    registry = Registry.read(registry.warehouse)
    # With a GPU, training also changes the encoder, and `sids` comes next.
    if trains and registry.load(registry.in_use[-1]).encoder.folder:
        embed(spark, options)
    return outcome


def _update(run: Run, trains: bool, retrain: bool, brought: Tokenizer | None, promote: str | None) -> Counts:
    registry = Registry.read(run.warehouse)
    # Another job may have trained it while this one waited for the lock.
    trains = trains and (retrain or not any(row["kind"] == run.settings.tokenizer.kind for row in registry.rows))
    promotions: dict[str, bool] = {}
    with tempfile.TemporaryDirectory() as scratch:
        new = train_on_sample(run, chosen_encoder(run.settings.embed, registry), Path(scratch)) if trains else brought
        if retired := registry.retired() & {promote, new and new.version}:
            raise InputError(
                f"`maintain` has retired the tokenizer {min(retired)} and removed its SIDs, so it cannot come back. "
                "Train a new one, with another tokenizer.seed if nothing else has changed."
            )
        if new:
            registry.save(new)
            promotions[new.version] = not registry.rows
    if promote:
        promotions[[*registry.versions, *promotions][-1] if promote == NEWEST else promote] = True

    # A row of the same version and `at` is overwritten, and must not lose its promotion to a mere retraining.
    promoted_now = {row["tokenizer_version"] for row in registry.rows if row["promoted"] and row["at"] == run.at}
    events = [
        (version, is_promoted)
        for version, is_promoted in promotions.items()
        if version != registry.active() and (is_promoted or version not in promoted_now)
    ]
    first = max((row["sequence"] for row in registry.rows), default=0) + 1
    rows = [_row(registry, *event) | {"at": run.at, "sequence": n} for n, event in enumerate(events, first)]
    run.publish(Merge(TOKENIZERS, from_rows(run.spark, TOKENIZERS, rows)))
    return _in_use(Registry.read(run.warehouse))


def _row(registry: Registry, version: str, is_promoted: bool) -> dict[str, Any]:
    stored = registry.load(version)
    return {
        "tokenizer_version": version,
        "promoted": is_promoted,
        "kind": stored.kind,
        "encoder": stored.encoder.id,
        "folder": folder_of(version),
        "catalog_items": stored.catalog_items,
    }


def _in_use(registry: Registry) -> Counts:
    return dict(zip(["active", "candidate"], registry.in_use, strict=False))


def _warn_of_unused_settings(options: RunOptions, registry: Registry) -> None:
    settings, encoder = options.settings.tokenizer, chosen_encoder(options.settings.embed, registry)

    def has_them(stored: Tokenizer) -> bool:
        spelling = stored.spelling
        made_with = {"kind": stored.kind, "levels": spelling.levels, "codewords": spelling.codewords}
        made_with |= {"token_template": spelling.template, "reassign_last_level": stored.reassigns_last_level}
        given = settings.model_fields_set & made_with.keys()
        return stored.encoder == encoder and all(getattr(settings, name) == made_with[name] for name in given)

    if not any(has_them(registry.load(version)) for version in registry.in_use):
        log.warning(
            "Warning: it was made with other tokenizer or embed settings. To use yours, run "
            f"`{options.command('tokenizer --retrain')}` with them."
        )
