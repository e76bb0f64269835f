"""OnePiece in its two modes, with the losses of each."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional as F

from sidmill.kinds.onepiece import OnePieceSettings
from sidmill.onepiece.backbone import Backbone
from sidmill.onepiece.features import ITEM_BAGS
from sidmill.onepiece.tokens import ContextTokens, Projection
from sidmill.training.loop import Batch

SITUATION_TOKENS = 2


class OnePiece(nn.Module):
    def __init__(self, settings: OnePieceSettings, tasks: Sequence[str], history_length: int, anchors: int) -> None:
        super().__init__()
        assert settings.hash_buckets
        self.settings, self.tasks = settings, list(tasks)
        self.tokens = ContextTokens(settings, settings.hash_buckets, history_length, anchors)
        self.backbone = Backbone(
            layers=settings.layers,
            width=settings.width,
            steps=len(tasks) if settings.reasoning else 0,
            keeps_block_apart=settings.mode == "ranking" and not settings.candidates_see_each_other,
        )
        self.norm = nn.LayerNorm(settings.width)

    def task_blocks(self, batch: Batch, items: torch.Tensor, size: int, uses_cache: bool) -> list[torch.Tensor]:
        """Return, for each task, the block of outputs from which it is read."""
        blocks = self.backbone(self.tokens(batch, items), size, uses_cache=uses_cache)
        is_progressive = self.settings.reasoning and self.settings.progressive
        return [self.norm(block) for block in (blocks[1:] if is_progressive else blocks[-1:] * len(self.tasks))]


class Retrieval(OnePiece):
    def __init__(self, settings: OnePieceSettings, tasks: Sequence[str], history_length: int, anchors: int) -> None:
        super().__init__(settings, tasks, history_length, anchors)
        self.biases = nn.Parameter(torch.full((len(tasks),), -3.0))
        self.tower = Projection(3 * settings.width, settings.width) if settings.backbone == "two-tower" else None

    def item_vectors(self, features: torch.Tensor) -> torch.Tensor:
        """Return a unit vector for each item."""
        return F.normalize(self.tokens.candidate(self.tokens.embed(features, ITEM_BAGS)), dim=-1)

    def request_vectors(self, batch: Batch, *, uses_cache: bool = True) -> list[torch.Tensor]:
        """Return each task's unit vectors, `[rows, width]`. Search uses those of the last task."""
        items = self.tokens.embed(batch["items"], ITEM_BAGS)
        if self.tower:
            history, is_real = self.tokens.history(batch, self.tokens.shared(items))
            mean = (history * is_real[..., None]).sum(1) / is_real.sum(1, keepdim=True).clamp(min=1)
            joined = torch.cat([mean, self.tokens.situation(batch).vectors.flatten(1)], dim=1)
            return [F.normalize(self.tower(joined), dim=-1)] * len(self.tasks)
        blocks = self.task_blocks(batch, items, SITUATION_TOKENS, uses_cache)
        return [F.normalize(block.float().mean(1), dim=-1) for block in blocks]

    def forward(self, **batch: torch.Tensor) -> dict[str, torch.Tensor]:
        """Return binary cross-entropy over each row's own pool, and the two-way contrastive loss over the batch."""
        items = self.item_vectors(batch["items"])
        clicked, shown, negative = (
            _marks(batch[name], len(items)) for name in ("clicked_ids", "shown_ids", "negative_ids")
        )
        in_pool, losses = clicked | shown | negative, {}
        for task, requests, bias in zip(self.tasks, self.request_vectors(batch), self.biases, strict=True):
            is_positive = clicked | shown if task == "impression" else clicked
            with torch.autocast(items.device.type, enabled=False):
                logits = requests @ items.T / (self.settings.temperature or 0.1)
            # With no listed negative, as in a log of clicks alone, the batch's other items take their place.
            pool = in_pool | ~(in_pool & ~is_positive).any(1, keepdim=True)
            each = F.binary_cross_entropy_with_logits(logits + bias, is_positive.float(), reduction="none")
            losses[f"{task}_bce"] = ((each * pool).sum(1) / pool.sum(1)).mean()
            if self.settings.contrastive_loss:
                losses[f"{task}_user_to_item"] = _against_negatives(logits, is_positive, dim=1)
                losses[f"{task}_item_to_user"] = _against_negatives(logits, is_positive, dim=0)
        return losses


class Ranking(OnePiece):
    def __init__(self, settings: OnePieceSettings, tasks: Sequence[str], history_length: int, anchors: int) -> None:
        super().__init__(settings, tasks, history_length, anchors)
        width = settings.width
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)) for _ in tasks
        )

    def logits(self, batch: Batch, *, uses_cache: bool = True) -> dict[str, torch.Tensor]:
        """Return each task's logits, `[rows, candidates]`."""
        blocks = self.task_blocks(
            batch, self.tokens.embed(batch["items"], ITEM_BAGS), batch["candidates"].shape[1], uses_cache
        )
        return {
            task: head(block)[..., 0].float() for task, head, block in zip(self.tasks, self.heads, blocks, strict=True)
        }

    def forward(self, **batch: torch.Tensor) -> dict[str, torch.Tensor]:
        """Return binary cross-entropy, and the set contrastive loss of each positive against its whole group."""
        is_real, losses = batch["candidates"] >= 0, {}
        for task, logits in self.logits(batch).items():
            is_positive = batch[f"{task}_labels"] == 1
            losses[f"{task}_bce"] = F.binary_cross_entropy_with_logits(logits[is_real], is_positive[is_real].float())
            if self.settings.contrastive_loss:
                shares = (logits / (self.settings.temperature or 1)).masked_fill(~is_real, -torch.inf).log_softmax(1)
                losses[f"{task}_set"] = -shares[is_positive].sum() / is_real.sum()
        return losses


NETWORKS = {"retrieval": Retrieval, "ranking": Ranking}


def _marks(positions: torch.Tensor, items: int) -> torch.Tensor:
    """Return a `[rows, items]` mask that is true at each row's positions."""
    marks = torch.zeros(len(positions), items + 1, dtype=torch.bool, device=positions.device)
    return marks.scatter(1, positions + 1, True)[:, 1:]


def _against_negatives(logits: torch.Tensor, is_positive: torch.Tensor, dim: int) -> torch.Tensor:
    """Return the InfoNCE of each positive against the negatives along `dim`. Other positives are left out."""
    negatives = logits.masked_fill(is_positive, -1e4).logsumexp(dim, keepdim=True).expand_as(logits)
    return F.softplus(negatives[is_positive] - logits[is_positive]).mean()
