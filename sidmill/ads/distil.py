"""Trains a small model to label ads as a large one did."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from sidmill.ads.keys import Key, KeyTokens
from sidmill.ads.labeler import OWN_PROMPT, SHORT_PROMPT
from sidmill.errors import InputError
from sidmill.language.likelihood import answered, hidden_states, log_likelihood
from sidmill.language.models import load_causal_model, optimizers, prompt_ids
from sidmill.training.folders import AD_LABELER_DATA, AD_LABELER_MODEL, MANIFEST, Folder, manifest_bytes
from sidmill.training.loop import Batch, Schedule, Trainer
from sidmill.training.stream import Row, RowStream


@dataclass(frozen=True, kw_only=True)
class AdLabelerRecipe:
    """The `ad_labeler` section of the settings, which documents each field."""

    base_model: str
    steps: int | None
    epochs: float
    batch_size: int
    learning_rate: float
    checkpoint_steps: int
    seed: int


class _Student(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, examples: Batch, weights: torch.Tensor) -> dict[str, torch.Tensor]:
        likelihood = log_likelihood(self.model, hidden_states(self.model, examples["input_ids"]), examples["targets"])
        return {"keys": -(likelihood * weights).sum() / weights.sum().clamp(min=1e-6)}


def train_ad_labeler(
    data: str | Path, out: str | Path, recipe: AdLabelerRecipe, init_from: str | Path | None = None
) -> None:
    """The folder `out` then serves as `labeler.model`."""
    export, out = Folder.open(data, AD_LABELER_DATA), Path(out)
    earlier = None if init_from is None else Folder.open(init_from, AD_LABELER_MODEL)
    stream = RowStream(export.files("train"), ["prompt", "completion", "weight"], f"{recipe.seed}")
    if not stream.rows:
        raise InputError(f"{data} has no examples to train on. Export it again once more ads have labels.")
    model, tokenizer = load_causal_model(earlier.path if earlier else recipe.base_model)
    trainer = Trainer(out, {"data": export.manifest, "init_from": earlier and earlier.manifest, **asdict(recipe)})
    tokens = KeyTokens(tokenizer)

    def prepare(rows: list[Row], _: object) -> list[tuple[list[int], list[int], float]]:
        prompts = prompt_ids(model, tokenizer, [row["prompt"] for row in rows])
        keys = tokens.keys([Key.of_text(row["completion"]) for row in rows])
        return list(zip(prompts, keys, (row["weight"] for row in rows), strict=True))

    def batches(start: int) -> Iterator[Batch]:
        for examples in stream.share_of(trainer.place, recipe.batch_size, start, prepare, lambda e: len(e[0])):
            prompts, keys, weights = zip(*examples, strict=True)
            yield {"examples": answered(prompts, keys), "weights": torch.tensor(weights)}

    steps = recipe.steps or math.ceil(recipe.epochs * stream.rows / (recipe.batch_size * trainer.place.processes))
    student = _Student(model)
    schedule = Schedule(steps=steps, checkpoint_steps=recipe.checkpoint_steps)
    trainer.fit(student, optimizers(student, recipe.learning_rate, is_small=False), batches, schedule)

    def save(folder: Path) -> None:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        (folder / OWN_PROMPT).write_text(SHORT_PROMPT, encoding="utf-8")
        (folder / MANIFEST).write_bytes(manifest_bytes(AD_LABELER_MODEL, steps=steps, recipe=asdict(recipe)))

    trainer.finish(save)
