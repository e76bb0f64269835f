"""Trains a small model to label ads as a large one did."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from sidmill.ads.keys import Key, KeyTokens
from sidmill.ads.labeler import OWN_PROMPT, SHORT_PROMPT
from sidmill.errors import InputError
from sidmill.kinds.ad_labeler import AD_LABELER, AdLabelerSettings
from sidmill.language.likelihood import answered, hidden_states, log_likelihood
from sidmill.language.models import load_causal_model, optimizers, prompt_ids
from sidmill.training.folders import MANIFEST, Folder, manifest_bytes
from sidmill.training.loop import Batch, Trainer
from sidmill.training.splits import held_out_shares
from sidmill.training.stream import Row, RowStream


class _Student(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, examples: Batch, weights: torch.Tensor) -> dict[str, torch.Tensor]:
        likelihood = log_likelihood(self.model, hidden_states(self.model, examples["input_ids"]), examples["targets"])
        return {"keys": -(likelihood * weights).sum() / weights.sum().clamp(min=1e-6)}


def train_ad_labeler(
    data: str | Path, out: str | Path, settings: AdLabelerSettings, init_from: str | Path | None = None
) -> None:
    """Train a labeller on the export `data`, and save it to `out`, which can then serve as `labeler.model`."""
    export, out = Folder.open(data, AD_LABELER.data), Path(out)
    earlier = None if init_from is None else Folder.open(init_from, AD_LABELER.model)
    stream = RowStream(export.files("train"), ["prompt", "completion", "weight"], f"{settings.seed}")
    if not stream.rows:
        raise InputError(f"{data} has no examples to train on. Export it again once more ads have labels.")
    model, tokenizer = load_causal_model(earlier.path if earlier else settings.base_model)
    trainer = Trainer(out, settings, data=export.manifest, init_from=earlier and earlier.manifest)
    tokens = KeyTokens(tokenizer)

    def prepare(rows: list[Row], _: object) -> list[tuple[list[int], list[int], float]]:
        prompts = prompt_ids(model, tokenizer, [row["prompt"] for row in rows])
        keys = tokens.keys([Key.of_text(row["completion"]) for row in rows])
        return list(zip(prompts, keys, (row["weight"] for row in rows), strict=True))

    def batches(start: int) -> Iterator[Batch]:
        for examples in stream.share_of(trainer.place, settings.batch_size, start, prepare, lambda e: len(e[0])):
            prompts, keys, weights = zip(*examples, strict=True)
            yield {"examples": answered(prompts, keys), "weights": torch.tensor(weights)}

    steps = settings.steps or math.ceil(settings.epochs * stream.rows / (settings.batch_size * trainer.place.processes))
    student = _Student(model)
    trainer.fit(student, optimizers(student, settings.learning_rate, is_small=False), batches, steps)

    def save(folder: Path) -> None:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        (folder / OWN_PROMPT).write_text(SHORT_PROMPT, encoding="utf-8")
        (folder / MANIFEST).write_bytes(
            manifest_bytes(
                AD_LABELER.model, split=held_out_shares(export, earlier), steps=steps, recipe=settings.model_dump()
            )
        )

    trainer.finish(save)
