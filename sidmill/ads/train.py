"""Trains the GDR model: generation and discrimination first, then DPO beside them."""

import math
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from sidmill.ads.feed import Feed
from sidmill.ads.network import CLS, GdrNetwork, LossWeights
from sidmill.errors import InputError
from sidmill.language.models import TEXTS_FOR_VOCABULARY, load_causal_model, optimizers, small_causal_model
from sidmill.training.folders import GDR_DATA, GDR_MODEL, MANIFEST, Folder, manifest_bytes
from sidmill.training.loop import Schedule, Trainer
from sidmill.training.stream import RowStream

MIN_STEPS_FROM_SCRATCH = 300


@dataclass(frozen=True, kw_only=True)
class GdrRecipe:
    """The `gdr` section of the settings, which documents each field."""

    base_model: str | None
    layers: int
    width: int
    vocabulary: int
    steps: int | None
    epochs: float | None
    batch_size: int
    title_queries: int
    learning_rate: float | None
    generation_weight: float
    discrimination_weight: float
    dpo_weight: float
    dpo_beta: float
    first_stage_share: float
    checkpoint_steps: int
    seed: int


def train_gdr(data: str | Path, out: str | Path, recipe: GdrRecipe, init_from: str | Path | None = None) -> None:
    """A model to go on from, `init_from`, is DPO's reference from the first step."""
    export, out = Folder.open(data, GDR_DATA), Path(out)
    earlier = None if init_from is None else Folder.open(init_from, GDR_MODEL)
    if earlier and recipe.base_model:
        raise InputError("--init-from already says which model to train. Leave out the base model.")
    queries = RowStream(export.files("train"), ["prompt", "keys", "labels", "generation_mask"], f"{recipe.seed} q")
    titles = RowStream(export.files("index"), ["title", "intent", "abstract"], f"{recipe.seed} t")
    pair_files = export.files("dpo", "train") if recipe.dpo_weight else []
    pairs = RowStream(pair_files, ["prompt", "chosen", "rejected"], f"{recipe.seed} p")
    steps_per_pass = max(queries.rows / recipe.batch_size, recipe.title_queries and titles.rows / recipe.title_queries)
    if not steps_per_pass:
        raise InputError(
            f"{data} has no ad clicks to train on. Ingest a log, or index ads and raise gdr.title_queries."
        )
    trainer = Trainer(out, {"data": export.manifest, "init_from": earlier and earlier.manifest, **asdict(recipe)})

    torch.manual_seed(recipe.seed)
    base_model = earlier.manifest["base_model"] if earlier else recipe.base_model
    network = GdrNetwork.load(earlier.path) if earlier else _new_network(recipe, queries, titles)
    network.weights = LossWeights(
        generation=recipe.generation_weight,
        discrimination=recipe.discrimination_weight,
        dpo=recipe.dpo_weight,
        beta=recipe.dpo_beta,
    )
    epochs = recipe.epochs or (2 if base_model else 20)
    least = 1 if base_model else MIN_STEPS_FROM_SCRATCH
    steps = recipe.steps or max(least, math.ceil(epochs * steps_per_pass / trainer.place.processes))
    first_dpo_step = 0 if earlier else round(steps * recipe.first_stage_share)
    if pairs.rows:
        network.freeze_reference()

    def after_step(done: int) -> None:
        if pairs.rows and done == first_dpo_step:
            network.freeze_reference()

    feed = Feed(
        network=network,
        queries=queries,
        titles=titles,
        pairs=pairs,
        batch_size=recipe.batch_size,
        title_queries=recipe.title_queries,
        max_prompt_chars=export.manifest["max_prompt_chars"],
        first_dpo_step=first_dpo_step,
        place=trainer.place,
    )
    chosen = optimizers(network, recipe.learning_rate, is_small=base_model is None)
    trainer.fit(
        network, chosen, feed.batches, Schedule(steps=steps, checkpoint_steps=recipe.checkpoint_steps), after_step
    )

    def save(folder: Path) -> None:
        network.save(folder)
        shutil.copytree(export.path / "index", folder / "index")
        inherited = {key: export.manifest[key] for key in ("hour", "as_of", "max_prompt_chars")}
        (folder / MANIFEST).write_bytes(
            manifest_bytes(GDR_MODEL, **inherited, base_model=base_model, steps=steps, recipe=asdict(recipe))
        )

    trainer.finish(save)


def _new_network(recipe: GdrRecipe, queries: RowStream, titles: RowStream) -> GdrNetwork:
    if recipe.base_model:
        return GdrNetwork(*load_causal_model(recipe.base_model))
    texts = [" ".join(row.values()) for row in titles.first_rows(TEXTS_FOR_VOCABULARY)]
    texts += [row["prompt"] for row in queries.first_rows(TEXTS_FOR_VOCABULARY)] + ["Query: Keys:"] * len(texts)
    size = {"layers": recipe.layers, "width": recipe.width, "vocabulary": recipe.vocabulary}
    return GdrNetwork(*small_causal_model(texts, ["|", "\n", CLS], **size))
