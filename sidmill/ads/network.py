"""GDR: one causal model that generates keys, judges their relevance, and prefers those that earn more."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as F

from sidmill.ads.keys import KeyTokens
from sidmill.language.likelihood import hidden_states, log_likelihood
from sidmill.language.models import add_tokens, load_causal_model
from sidmill.language.trie import PADDING
from sidmill.training.loop import Batch

# This is the paper's [CLS] token. It is in angle brackets so that no query can spell it.
CLS = "<cls>"
HEAD_FILE = "relevance_head.safetensors"


@dataclass(frozen=True, kw_only=True)
class LossWeights:
    generation: float = 1
    discrimination: float = 1
    dpo: float = 1
    beta: float = 0.1


class GdrNetwork(nn.Module):
    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__()
        add_tokens(model, tokenizer, [CLS])
        if not torch.cuda.is_available():
            model.set_attn_implementation("eager")
        self.model, self.tokenizer, self.tokens = model, tokenizer, KeyTokens(tokenizer)
        self.cls_id: int = tokenizer.convert_tokens_to_ids(CLS)
        width = model.get_output_embeddings().in_features
        self.head = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))
        self.reference: Any = None
        self.weights = LossWeights()

    @classmethod
    def load(cls, folder: Path) -> Self:
        network = cls(*load_causal_model(folder))
        network.head.load_state_dict(load_file(folder / HEAD_FILE))
        return network

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        save_file(self.head.state_dict(), folder / HEAD_FILE)

    def freeze_reference(self) -> None:
        """Make a frozen copy of the current model the reference for DPO."""
        if self.reference is None:
            self.reference = copy.deepcopy(self.model).requires_grad_(False)
        self.reference.load_state_dict(self.model.state_dict())

    def relevance_logits(self, cls_hidden: torch.Tensor) -> torch.Tensor:
        return self.head(cls_hidden)[:, 0].float()

    def forward(self, keyed: Batch, pairs: Batch | None = None) -> dict[str, torch.Tensor]:
        """Return the weighted generation, discrimination and DPO losses by name.

        The rows of `keyed` end in [CLS], and have `labels` and a generation `mask`. The rows of `pairs` alternate
        between a chosen key and its rejected one.
        """
        weights, losses = self.weights, {}
        hidden = hidden_states(self.model, keyed["input_ids"])
        if weights.generation:
            likelihood = log_likelihood(
                self.model, hidden, keyed["targets"].masked_fill(~keyed["mask"][:, None], PADDING)
            )
            losses["generation"] = -weights.generation * likelihood.sum() / keyed["mask"].sum().clamp(min=1)
        if weights.discrimination:
            logits = self.relevance_logits(hidden[torch.arange(len(hidden), device=hidden.device), keyed["ends"]])
            losses["discrimination"] = weights.discrimination * F.binary_cross_entropy_with_logits(
                logits, keyed["labels"]
            )
        if weights.dpo and pairs is not None:
            ours = log_likelihood(self.model, hidden_states(self.model, pairs["input_ids"]), pairs["targets"])
            with torch.no_grad():
                reference = self.reference.eval()
                theirs = log_likelihood(reference, hidden_states(reference, pairs["input_ids"]), pairs["targets"])
            chosen, rejected = (ours - theirs).view(-1, 2).unbind(1)
            losses["dpo"] = -weights.dpo * F.logsigmoid(weights.beta * (chosen - rejected)).mean()
        return losses
