"""Trains a causal retriever: Product2Code, then Query2Code with Product2Code mixed in."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import torch

from sidmill.errors import InputError
from sidmill.kinds.retriever import RetrieverSettings
from sidmill.language.models import TEXTS_FOR_VOCABULARY, optimizers
from sidmill.language.tuning import Tuning, weights_dtype
from sidmill.prompts import query_prompt, title_query
from sidmill.retriever.catalog import Source
from sidmill.retriever.decoding import CausalModel, require_exact_decoding
from sidmill.retriever.guide import Decoded
from sidmill.retriever.network import SidNetwork
from sidmill.spelling import Spelling
from sidmill.training.folders import Folder
from sidmill.training.loop import Batch, Trainer
from sidmill.training.stream import Place, Row, RowStream

BATCH_SIZE = 256


class _Example(NamedTuple):
    prompt: list[int]
    sid: list[int]
    weight: float


class CausalTraining:
    def __init__(self, source: Source, earlier: Folder | None, settings: RetrieverSettings, trainer: Trainer) -> None:
        export, place = source.folder, trainer.place
        examples = ["prompt", "completion", "weight"]
        streams = {
            "product2code": RowStream(export.files("train", "product2code"), examples, f"{settings.seed} p"),
            "query2code": RowStream(export.files("train", "query2code"), examples, f"{settings.seed} q"),
            "title2code": RowStream(export.files("sids"), ["title", "sid"], f"{settings.seed} t"),
        }
        spelling = Spelling(**export.manifest["spelling"])
        base_model = earlier.manifest["base_model"] if earlier else settings.base_model
        if start := earlier.path if earlier else base_model:
            self.network = SidNetwork.from_pretrained(start, spelling.vocabulary, weights_dtype(settings))
        else:
            sample = [
                row["prompt"]
                for task in ("product2code", "query2code")
                for row in streams[task].first_rows(TEXTS_FOR_VOCABULARY)
            ]
            self.network = SidNetwork.from_scratch(
                sample,
                spelling.vocabulary,
                layers=settings.layers,
                width=settings.width,
                vocabulary=settings.vocabulary,
            )
        require_exact_decoding(self.network.eval())
        self._tuning = Tuning(self.network, settings, trainer, is_small=base_model is None)
        self.optimizers = optimizers(self.network, settings.learning_rate, is_small=base_model is None)

        size, epochs = settings.batch_size or BATCH_SIZE, settings.epochs or (3 if base_model else 30)
        rows = streams["product2code"].rows + streams["query2code"].rows
        self.steps = settings.steps or max(1 if base_model else 500, math.ceil(epochs * rows / size / place.processes))
        has_queries = streams["query2code"].rows > 0
        self._stages = _stages(settings, self.steps, size, has_queries=has_queries, is_fresh=earlier is None)
        self._feed, self._place = _Feed(self.network, spelling, streams, export.manifest["max_prompt_chars"]), place
        self._model = CausalModel(self.network, source.tree.trie, export.manifest["max_prompt_chars"])
        self.passes = self._tuning.passes(*(self._feed.batches([stage], place, 0) for stage in self._stages))

    def batches(self, start: int) -> Iterator[Batch]:
        return self._feed.batches(self._stages, self._place, start)

    def decode(self, queries: Sequence[str], beams: int) -> list[Decoded]:
        return self.network.call(lambda: self._model.decode(queries, beams))

    def finish(self) -> None:
        self._tuning.finish()

    def save(self, folder: Path) -> None:
        self.network.save(folder)


def _stages(
    settings: RetrieverSettings, steps: int, size: int, *, has_queries: bool, is_fresh: bool
) -> list[tuple[int, dict[str, int]]]:
    """Return each stage's steps, and how many rows of each task go into one of its batches."""
    shares = {"product2code": settings.product_share, "title2code": settings.title_query_share}
    shares["query2code"] = 1 - sum(shares.values()) if has_queries else 0.0
    total = sum(shares.values())
    if not total:
        raise InputError("The export has no queries to train on. Raise retriever.product_share or title_query_share.")
    mixed = {task: max(1, round(size * share / total)) for task, share in shares.items() if share > 1e-9}
    first = round(steps * settings.first_stage_share) if is_fresh else 0
    return [(first, {"product2code": size}), (steps - first, mixed)]


@dataclass(frozen=True)
class _Feed:
    network: SidNetwork
    spelling: Spelling
    streams: dict[str, RowStream]
    max_prompt_chars: int

    def batches(self, stages: list[tuple[int, dict[str, int]]], place: Place, start: int) -> Iterator[Batch]:
        for steps, sizes in stages:
            of_tasks = [
                self.streams[task].share_of(place, size, start, self._prepare, lambda e: len(e.prompt))
                for task, size in sizes.items()
            ]
            for examples in islice(zip(*of_tasks, strict=True), max(0, steps - start)):
                yield dict(zip(sizes, map(self._collate, examples), strict=True))
            start = max(0, start - steps)

    def _prepare(self, rows: list[Row], rng: random.Random) -> list[_Example]:
        prompts = [
            row.get("prompt") or query_prompt(title_query(row["title"], rng), self.max_prompt_chars) for row in rows
        ]
        return [
            _Example(prompt, self.spelling.positions_in(row.get("completion") or row["sid"]), row.get("weight", 1.0))
            for prompt, row in zip(self.network.prompt_ids(prompts), rows, strict=True)
        ]

    def _collate(self, examples: list[_Example]) -> dict[str, Any]:
        prompts, sids, weights = zip(*examples, strict=True)
        return self.network.examples(prompts, sids) | {"weights": torch.tensor(weights)}
