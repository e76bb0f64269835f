"""Settings of OnePiece's tables, of its model, and of its ranking."""

from typing import Literal

from pydantic import Field

from conf.section import Section


class ContextSettings(Section):
    lookback_days: int = Field(30, ge=1, le=366)
    """How far back history, anchors and a query's popularity reach."""
    attribution_days: int = Field(1, ge=1, le=30)
    """An event is credited to a request only within this long after it."""
    session_minutes: int = Field(30, ge=0, le=1_440)
    """With no request ids, a user's events for one query are one request until a longer pause."""
    history_length: int = Field(50, ge=1, le=1_000)
    """The most clicks, carts and orders in a history: the newest."""
    anchors: int = Field(10, ge=1, le=200)
    """Items in each of a query's three anchor groups."""
    group_size: int = Field(12, ge=1, le=200)
    """Candidates in one ranking row."""
    max_request_items: int = Field(240, ge=1)
    """A larger request keeps the items that got furthest down the funnel."""
    negatives: int = Field(6, ge=1, le=100)
    """Of each kind: never shown or from the catalog, and from a clicked item's category."""
    test_days: int = Field(1, ge=0)
    """The last final days, which are the `test` split."""
    validation_days: int = Field(0, ge=0)
    """The days before those, which are the `validation` split."""
    export_days: int = Field(90, ge=1)
    """`export onepiece` takes at most this many of the newest training days."""
    seed: int = Field(0, ge=0, lt=2**30)
    """Picks the groups and the negatives."""


class OnePieceSettings(Section):
    mode: Literal["retrieval", "ranking"] = "retrieval"
    """`retrieval` or `ranking`."""
    backbone: Literal["transformer", "two-tower"] = "transformer"
    """`two-tower` is the baseline for retrieval: an MLP on the mean of the history, the user and the query."""
    layers: int = Field(2, ge=1)
    """Of the Transformer."""
    width: int = Field(64, ge=16, multiple_of=16)
    """Of its tokens."""
    hash_buckets: int | None = Field(None, ge=256)
    """Rows of the one embedding table. By default eight for each item, from 32,768 to 4 million."""
    history: bool = True
    """Whether the model reads the history. This and the next seven can be turned off for an ablation."""
    anchors: bool = True
    """Whether it reads the preference anchors."""
    situation: bool = True
    """Whether it reads the user and the query."""
    semantic_ids: bool = True
    """Whether items carry their cluster and SID codes."""
    reasoning: bool = True
    """Whether a reasoning step for each task follows the encoder."""
    progressive: bool = True
    """Whether step k learns task k. Otherwise the last output learns them all."""
    candidates_see_each_other: bool = True
    """In ranking."""
    contrastive_loss: bool = True
    """Whether the two-way or the set contrastive loss joins the binary cross-entropy."""
    temperature: float | None = Field(None, gt=0)
    """Of that loss. By default 0.1 on retrieval's cosines, and 1 on ranking's logits."""
    steps: int | None = Field(None, ge=1)
    """By default `epochs` decides."""
    epochs: float = Field(4, gt=0)
    """Passes over the training rows."""
    batch_size: int = Field(128, ge=1)
    """Rows in one step of one process."""
    learning_rate: float = Field(5e-3, gt=0)
    """The peak."""
    checkpoint_steps: int = Field(1_000, ge=1)
    """Steps between checkpoints."""
    seed: int = Field(0, ge=0)
    """Picks the first weights and the order of the rows."""


class FusionSettings(Section):
    candidates: int = Field(120, ge=1)
    """How many retrieved items `search --ranker` scores."""
    click_power: float = Field(1, ge=0)
    """The paper's a, on the chance of a click."""
    order_power: float = Field(1, ge=0)
    """Its b, on the chance of an order."""
    conversion_weight: float = Field(1, ge=0)
    """Its alpha, on the product of the two."""
    price_weight: float = Field(0, ge=0)
    """Its beta, on that product times the price."""
    ecpm_weight: float = Field(0, ge=0)
    """Its gamma, on the chance of a click times the item's eCPM."""
