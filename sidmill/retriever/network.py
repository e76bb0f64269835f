"""A Hugging Face causal model that chooses among the SID tokens."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch

from sidmill.language.likelihood import answered, hidden_states, log_likelihood, log_probs
from sidmill.language.models import add_tokens, load_causal_model, prompt_ids, small_causal_model


class SidNetwork(torch.nn.Module):
    """A causal model whose softmax is over the SID tokens alone.

    That holds in training as in search, since nothing else may follow a prompt.
    """

    def __init__(self, model: Any, text_tokenizer: Any, sid_tokens: Sequence[str]) -> None:
        super().__init__()
        self.model, self.text_tokenizer = model, text_tokenizer
        if not torch.cuda.is_available():
            # On a CPU, the fused kernel's backward pass is the slower one for prompts this short.
            model.set_attn_implementation("eager")
        self.sid_ids: torch.Tensor
        self._token_ids = text_tokenizer.convert_tokens_to_ids(sid_tokens)
        self.register_buffer("sid_ids", torch.tensor(self._token_ids), persistent=False)

    @classmethod
    def from_pretrained(cls, name: str | Path, sid_tokens: Sequence[str]) -> Self:
        """Load a model, and add the SID tokens that it lacks as ordinary ones, since decoding drops special tokens."""
        model, text_tokenizer = load_causal_model(name)
        add_tokens(model, text_tokenizer, sid_tokens)
        return cls(model, text_tokenizer, sid_tokens)

    @classmethod
    def from_scratch(
        cls, texts: Iterable[str], sid_tokens: Sequence[str], *, layers: int, width: int, vocabulary: int
    ) -> Self:
        return cls(
            *small_causal_model(texts, sid_tokens, layers=layers, width=width, vocabulary=vocabulary), sid_tokens
        )

    def prompt_ids(self, prompts: Sequence[str]) -> list[list[int]]:
        return prompt_ids(self.model, self.text_tokenizer, prompts)

    def log_probs(self, hidden: torch.Tensor) -> torch.Tensor:
        """Return log-probabilities `[..., SID tokens]` for the model's last hidden states, `[..., width]`."""
        return log_probs(self.model, hidden, self.sid_ids)

    def sid_log_likelihood(self, examples: Mapping[str, torch.Tensor]) -> torch.Tensor:
        hidden = hidden_states(self.model, examples["input_ids"])
        return log_likelihood(self.model, hidden, examples["targets"], self.sid_ids)

    def forward(self, **tasks: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """Return each task's part of the loss, which is the weighted mean of the SIDs' negative log-likelihoods."""
        total_weight = sum(task["weights"].sum() for task in tasks.values())
        return {
            name: -(self.sid_log_likelihood(task) * task["weights"]).sum() / total_weight
            for name, task in tasks.items()
        }

    def examples(self, prompts: Sequence[Sequence[int]], sids: Sequence[Sequence[int]]) -> dict[str, torch.Tensor]:
        """Collate prompts with their SIDs, each of which is given as positions among the SID tokens."""
        return answered(prompts, [[self._token_ids[position] for position in sid] for sid in sids])

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.text_tokenizer.save_pretrained(folder)
