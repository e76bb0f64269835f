from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class OnePieceRecipe:
    """The `onepiece` section of the settings, which documents each field."""

    mode: str
    backbone: str
    layers: int
    width: int
    hash_buckets: int | None
    history: bool
    anchors: bool
    situation: bool
    semantic_ids: bool
    reasoning: bool
    progressive: bool
    candidates_see_each_other: bool
    contrastive_loss: bool
    temperature: float | None
    steps: int | None
    epochs: float
    batch_size: int
    learning_rate: float
    checkpoint_steps: int
    seed: int


# What a model's weights depend on, and so what a later training inherits.
ARCHITECTURE = (
    "mode",
    "backbone",
    "layers",
    "width",
    "hash_buckets",
    "history",
    "anchors",
    "situation",
    "semantic_ids",
    "reasoning",
    "progressive",
    "candidates_see_each_other",
)
