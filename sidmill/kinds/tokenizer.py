"""The tokenizer, which turns an item's vector into codes."""

from typing import Annotated, Literal

from pydantic import Field

from sidmill.kinds import ModelKind, TrainerSettings
from sidmill.settings import Unstored


class TokenizerSettings(TrainerSettings):
    steps: int | None = Field(None, ge=1)
    """How many steps `rq-vae` and `joint` train. By default they see each item 30 times."""
    checkpoint_steps: Annotated[int, Unstored.MACHINE] = Field(1_000, ge=1)
    """How many steps lie between two checkpoints."""
    seed: int = Field(0, ge=0, lt=2**30)
    """The seed of the sample and of the first weights."""
    kind: Literal["rq-kmeans", "hierarchical", "rq-vae", "joint"] = "joint"
    """How the codes are learnt: `rq-kmeans`, `hierarchical`, `rq-vae` or `joint`."""
    levels: int = Field(5, ge=1, le=24)
    """The number of codes in a SID, before the collision code."""
    codewords: int = Field(32, ge=2, le=65_536)
    """The number of choices at each level."""
    sample_size: int = Field(100_000, ge=1, le=2_000_000)
    """The most items that k-means, or `sidmill tokenizer` of any kind, trains on."""
    token_template: str = Field("<{level}-{code}>", pattern=r"^<[^\s<>{}]*\{level\}[^\s<>{}]*\{code\}[^\s<>{}]*>$")
    """The spelling of one code, inside angle brackets. `{level}` is a letter."""
    reassign_last_level: bool = False
    """Whether a new item whose codes are taken moves to the nearest last code that is free."""
    dimensions: int = Field(64, ge=2)
    """The width of the vector that `rq-vae` and `joint` quantize. The settings below are theirs too."""
    batch_size: Annotated[int, Unstored.ONE_RUN] = Field(512, ge=2)
    """The number of items in one step of one process, before their mates and hard negatives."""
    learning_rate: float = Field(2e-3, gt=0)
    """The peak learning rate of the head, the codebooks and the decoder."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """The dropout in the head's hidden layer."""
    commitment_weight: float = Field(0.25, ge=0)
    """The weight of the loss that pulls vectors to their codewords."""
    retrieval_weight: float = Field(0.125, ge=0)
    """The weight of each of `joint`'s two InfoNCE losses."""
    cluster_weight: float = Field(0.5, ge=0)
    """The weight of the loss that pulls an offer to its cluster mates in `joint`. 0 trains without clusters."""
    temperature: float = Field(0.05, gt=0)
    """The temperature of InfoNCE."""
    train_encoder: bool | None = None
    """Whether `joint` trains the text encoder too. By default it does on a GPU."""
    encoder_learning_rate: float = Field(2e-5, gt=0)
    """The peak learning rate of the text encoder."""


TOKENIZER = ModelKind(
    name="tokenizer",
    summary="Train a tokenizer, for `sidmill tokenizer --from` to register.",
    settings=TokenizerSettings,
    options=["kind"],
    table="train_tokenizer",
    export="jobs.training_sets.semantic_ids:export_tokenizer_set",
    train="sidmill.tokenizers.train:train_tokenizer",
    next_step="sidmill tokenizer --from {out}",
)
