"""Turns the settings into a labeller, and splits its work into chunks."""

from collections.abc import Iterator
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from conf.ads import LabelerSettings
from jobs.ads.history import TEXT_COLUMNS
from jobs.core.executors import chunks_of, model_tasks
from jobs.core.memory import changing_state, recall, settings_in_force
from jobs.core.options import RunOptions
from jobs.core.warehouse import Warehouse
from sidmill.ads.labeler import OWN_PROMPT, PROMPTS, LabelerSpec, read_prompt
from sidmill.errors import InputError, UnavailableError
from sidmill.hub import pin
from sidmill.kinds.ad_labeler import AD_LABELER
from sidmill.training.folders import Folder
from udfs.label import Backend, labeler_parameters

# Fewer ads than this take less time than it takes a second worker to load the model.
ADS_PER_TASK = 40
MIN_CHUNK, CHUNK_PER_CORE = 1_000, 100


def labeler_spec(settings: LabelerSettings) -> LabelerSpec:
    """A folder of `sidmill train ad-labeler` brings its own prompt."""
    prompt, choice_prompt = PROMPTS / "label.txt", None
    if settings.endpoint:
        model, revision = settings.model, None
        choice_prompt = read_prompt(settings.choice_prompt or PROMPTS / "choose.txt", "ad", "choices")
    else:
        model, revision = pin(settings.model, settings.revision, "labeler.model")
        if (Path(model) / OWN_PROMPT).is_file():
            prompt = Folder.open(model, AD_LABELER.model).path / OWN_PROMPT
    caps = settings.model_dump(include={"max_ad_chars", "intents_per_ad", "max_intent_words", "max_abstract_words"})
    return LabelerSpec(
        model=model,
        revision=revision,
        prompt=read_prompt(settings.prompt or prompt, "ad"),
        choice_prompt=choice_prompt,
        **caps,
    )


def labeler_in_force(warehouse: Warehouse, options: RunOptions) -> LabelerSpec:
    """Refuse to fall back on the default labeller where a warehouse of format 1 was labelled by another."""
    settings, runs = settings_in_force(warehouse, options).labeler, recall(warehouse).last_runs
    pinned = recall(warehouse).pins.get(_pin_key(settings), settings.revision)
    spec, last = (
        labeler_spec(settings.model_copy(update={"revision": pinned})),
        runs.get("ad-index") or runs.get("intents"),
    )
    earlier = last.memo.get("unstored_labeler", spec.id) if last else spec.id
    if earlier != spec.id and "model" not in settings.model_fields_set:
        raise InputError(
            f"The ads were labelled by {earlier}, whose settings an earlier release did not store. Give its `labeler` "
            f"settings once. To relabel every ad with the default instead, pass --set labeler.model={settings.model}."
        )
    return spec


def keep_revision(warehouse: Warehouse, settings: LabelerSettings, spec: LabelerSpec) -> None:
    """Store the commit that a model's name stands for. Any later one, even to its README, would relabel every ad."""
    if spec.revision and not Path(spec.model).is_dir() and _pin_key(settings) not in recall(warehouse).pins:
        with changing_state(warehouse) as state:
            state.pins[_pin_key(settings)] = spec.revision


def _pin_key(settings: LabelerSettings) -> str:
    return f"{settings.model}@{settings.revision or ''}"


def labelling_chunks(
    texts: DataFrame, total: int, chunk_size: int | None, backend: Backend, settings: LabelerSettings
) -> Iterator[tuple[DataFrame, Backend]]:
    """Yield each chunk, spread over its tasks, with a back end whose threads add up to at most `max_requests`."""
    spark = texts.sparkSession
    cores = spark.sparkContext.defaultParallelism
    size = chunk_size or max(MIN_CHUNK, CHUNK_PER_CORE * cores)
    tasks = max(1, min(cores, min(total, size) // ADS_PER_TASK))
    if settings.endpoint:
        from sidmill.ads.chat import Endpoint

        tasks = min(tasks, settings.max_requests)
        threads = settings.max_requests // tasks
        limits = settings.model_dump(include={field.name for field in fields(Endpoint)})
        endpoint = Endpoint(url=settings.endpoint, threads=threads, **limits)
        backend = replace(backend, endpoint=endpoint, batch_size=8 * threads)
    else:
        tasks = model_tasks(spark, tasks, partial(labeler_parameters, backend))
    for chunk in chunks_of(texts, total, size, tasks, may_grow=not chunk_size):
        yield chunk.sortWithinPartitions("content_hash").select("content_hash", *TEXT_COLUMNS), backend


def first_fault(answers: DataFrame) -> InputError | None:
    """Return the labellers' fault. One that lasts comes before one that may pass."""
    found = answers.where(F.isnotnull("fault")).agg(F.min(F.struct("is_passing", "fault"))).collect()[0][0]
    return found and (UnavailableError if found["is_passing"] else InputError)(found["fault"])
