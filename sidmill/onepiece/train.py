"""Trains OnePiece in either mode, without Spark."""

import math
import shutil
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import faiss
import numpy as np
import pyarrow.parquet as pq
import torch
from safetensors.torch import load_file, save_file

from sidmill.errors import InputError
from sidmill.onepiece.batches import CONTEXT_COLUMNS, LABEL_COLUMNS
from sidmill.onepiece.model import INDEX, WEIGHTS, Model, require_same_codes
from sidmill.onepiece.recipe import ARCHITECTURE, OnePieceRecipe
from sidmill.onepiece.search import build_index
from sidmill.training.folders import MANIFEST, ONEPIECE_DATA, ONEPIECE_MODEL, Folder, manifest_bytes
from sidmill.training.loop import Batch, Schedule, Trainer
from sidmill.training.stream import RowStream

# A batch's own items lean to the popular. These, drawn evenly, keep the rest of the catalog down.
SHARED_NEGATIVES = 256
MIN_STEPS = 100


def train_onepiece(
    data: str | Path, out: str | Path, recipe: OnePieceRecipe, init_from: str | Path | None = None
) -> None:
    """A model to go on from, `init_from`, sets the mode, the tasks and the architecture."""
    export, out = Folder.open(data, ONEPIECE_DATA), Path(out)
    earlier = None if init_from is None else Folder.open(init_from, ONEPIECE_MODEL)
    if earlier:
        require_same_codes(earlier, export)
        recipe = replace(recipe, **{name: earlier.manifest["recipe"][name] for name in ARCHITECTURE})
    items = sum(pq.read_metadata(file).num_rows for file in export.files("items"))
    recipe = replace(recipe, hash_buckets=recipe.hash_buckets or min(max(8 * items, 1 << 15), 1 << 22))
    tasks = earlier.manifest["tasks"] if earlier else export.manifest["tasks"][recipe.mode]
    columns = [*CONTEXT_COLUMNS, *LABEL_COLUMNS[recipe.mode]]
    stream = RowStream(export.files(recipe.mode, "train"), columns, f"{recipe.seed}")
    if not (stream.rows and tasks):
        raise InputError(f"{data} has no {recipe.mode} rows to train on. The log needs clicks, carts or orders.")
    if recipe.mode == "ranking":
        _require_ranking_data(recipe, export)
    trainer = Trainer(out, {"data": export.manifest, "init_from": earlier and earlier.manifest, **asdict(recipe)})

    torch.manual_seed(recipe.seed)
    model = Model(recipe, tasks, (earlier or export).manifest["context"], export)
    if earlier:
        model.network.load_state_dict(load_file(earlier.path / WEIGHTS))

    def batches(start: int) -> Iterator[Batch]:
        drawn = stream.share_of(
            trainer.place, recipe.batch_size, start, lambda rows, _: rows, lambda row: len(row["history_ids"])
        )
        for step, rows in enumerate(drawn, start):
            rng = np.random.default_rng([recipe.seed, step, trainer.place.rank])
            yield model.collate(rows, 1 + rng.integers(items, size=SHARED_NEGATIVES * (recipe.mode == "retrieval")))

    passes = math.ceil(recipe.epochs * stream.rows / (recipe.batch_size * trainer.place.processes))
    steps = recipe.steps or max(MIN_STEPS, passes)
    optimizer = torch.optim.AdamW(model.network.parameters(), recipe.learning_rate, weight_decay=0.05, fused=True)
    trainer.fit(model.network, [optimizer], batches, Schedule(steps=steps, checkpoint_steps=recipe.checkpoint_steps))

    def save(folder: Path) -> None:
        save_file(model.network.state_dict(), folder / WEIGHTS)
        for part in ("items", "users", "queries"):
            shutil.copytree(export.path / part, folder / part)
        if recipe.mode == "retrieval":
            faiss.write_index(build_index(model), str(folder / INDEX))
        last_day = max(source.manifest["last_train_day"] for source in filter(None, [export, earlier]))
        described = {"tasks": tasks, "context": model.context, "last_train_day": last_day, "steps": steps}
        version = export.manifest["tokenizer_version"]
        (folder / MANIFEST).write_bytes(
            manifest_bytes(ONEPIECE_MODEL, **described, tokenizer_version=version, recipe=asdict(recipe))
        )

    trainer.finish(save)


def _require_ranking_data(recipe: OnePieceRecipe, export: Folder) -> None:
    if recipe.backbone != "transformer":
        raise InputError("onepiece.backbone=two-tower is a baseline for retrieval. Ranking needs the Transformer.")
    if not export.manifest["has_negatives"]:
        raise InputError("Ranking needs items that were not chosen. Ingest a catalog, or a log with impressions.")
