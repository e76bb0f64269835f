"""Context engineering: history, anchors, situation and candidates as one sequence of tokens."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

from sidmill.kinds.onepiece import OnePieceSettings
from sidmill.onepiece.batches import AGE_LEVELS, ANCHOR_COLUMNS, HISTORY_TYPES
from sidmill.onepiece.features import ITEM_BAGS, NOTHING, QUERY_BAGS, USER_BAGS
from sidmill.training.loop import Batch

# In training, a user's or a query's id is hidden this often, so that the model also serves those it never met.
ID_DROPOUT = 0.5
INITIAL_SCALE = 0.05


class Tokens(NamedTuple):
    vectors: torch.Tensor
    """The tokens' vectors, `[rows, length, width]`."""
    is_real: torch.Tensor
    """A `[rows, length]` mask that is false for padding."""


class ContextTokens(nn.Module):
    def __init__(self, settings: OnePieceSettings, buckets: int, history_length: int, anchors: int) -> None:
        super().__init__()
        self._settings, width, half = settings, settings.width, settings.width // 2
        self.table = nn.EmbeddingBag(buckets, half, mode="mean", padding_idx=NOTHING)
        nn.init.normal_(self.table.weight, std=INITIAL_SCALE)
        self.shared, self.candidate, self.user, self.query = (
            Projection(half * len(bags), width) for bags in (ITEM_BAGS, ITEM_BAGS, USER_BAGS, QUERY_BAGS)
        )
        sizes = {
            "history_position": history_length,
            "history_type": len(HISTORY_TYPES),
            "history_age": AGE_LEVELS,
            "anchor_position": anchors,
            "anchor_group": len(ANCHOR_COLUMNS),
            "boundary": 2,
            "situation_position": 2,
        }
        self.learnt = nn.ParameterDict({name: INITIAL_SCALE * torch.randn(size, width) for name, size in sizes.items()})

    def embed(self, features: torch.Tensor, bags: Mapping[str, int], *, drops_ids: bool = False) -> torch.Tensor:
        parts = [self.table(part) for part in features.split(list(bags.values()), dim=1)]
        if drops_ids and self.training:
            parts[0] = parts[0] * (torch.rand(len(features), 1, device=features.device) > ID_DROPOUT)
        return torch.cat(parts, dim=1)

    def history(self, batch: Batch, shared: torch.Tensor) -> Tokens:
        """Return the history's tokens. Position 0 is the newest event, so that padding moves no event."""
        positions, learnt = batch["history"], self.learnt
        vectors = gather(shared, positions) + learnt["history_position"][: positions.shape[1]]
        vectors = (
            vectors
            + gather(learnt["history_type"], batch["history_types"])
            + gather(learnt["history_age"], batch["history_ages"])
        )
        return Tokens(vectors, positions >= 0)

    def anchors(self, batch: Batch, shared: torch.Tensor) -> list[Tokens]:
        """Return each anchor group's tokens, between its BOS and EOS. A group with no items has neither."""
        groups, learnt = [], self.learnt
        for group, name in zip(learnt["anchor_group"], ANCHOR_COLUMNS, strict=True):
            if (positions := batch[name]).shape[1]:
                items = gather(shared, positions) + learnt["anchor_position"][: positions.shape[1]]
                opening, closing = learnt["boundary"].expand(len(items), -1, -1).split(1, dim=1)
                has_any = positions[:, :1] >= 0
                groups.append(
                    Tokens(
                        torch.cat([opening, items, closing], 1) + group,
                        torch.cat([has_any, positions >= 0, has_any], 1),
                    )
                )
        return groups

    def situation(self, batch: Batch) -> Tokens:
        """Return the user's token and the query's.

        With `situation` switched off they are two blank tokens, from which the answer is still read.
        """
        vectors = self.learnt["situation_position"].expand(len(batch["user"]), -1, -1)
        if self._settings.situation:
            user = self.user(self.embed(batch["user"], USER_BAGS, drops_ids=True))
            query = self.query(self.embed(batch["query"], QUERY_BAGS, drops_ids=True))
            vectors = vectors + torch.stack([user, query], dim=1)
        return Tokens(vectors, torch.ones(vectors.shape[:2], dtype=torch.bool, device=vectors.device))

    def forward(self, batch: Batch, items: torch.Tensor) -> Tokens:
        """Build the whole sequence from the batch's embedded `items`.

        The situation comes after the history and the anchors. Any candidates come last, and have no positions.
        """
        shared = self.shared(items)
        parts = [self.history(batch, shared)] if self._settings.history else []
        parts += [*(self.anchors(batch, shared) if self._settings.anchors else ()), self.situation(batch)]
        if "candidates" in batch:
            parts.append(Tokens(gather(self.candidate(items), batch["candidates"]), batch["candidates"] >= 0))
        return Tokens(*(torch.cat(values, dim=1) for values in zip(*parts, strict=True)))


class Projection(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.direct, self.hidden, self.output = (
            nn.Linear(inputs, width),
            nn.Linear(inputs, width),
            nn.Linear(width, width),
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return (self.direct(features) + self.output(F.relu(self.hidden(features)))).float()


def gather(vectors: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    return F.embedding(positions.clamp(min=0), vectors)
