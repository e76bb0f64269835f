"""A Hugging Face causal model that chooses among the SID tokens."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from sidmill.language.models import add_tokens, load_causal_model, prompt_ids, small_causal_model

IGNORED = -1


class SidNetwork(torch.nn.Module):
    """Its softmax is over the SID tokens alone, in training as in search: nothing else may follow a prompt."""

    def __init__(self, model: Any, text_tokenizer: Any, sid_tokens: Sequence[str]) -> None:
        super().__init__()
        self.model, self.text_tokenizer = model, text_tokenizer
        if not torch.cuda.is_available():
            # On a CPU, the fused kernel's backward pass is the slower one for prompts this short.
            model.set_attn_implementation("eager")
        self.sid_ids: torch.Tensor
        self.register_buffer(
            "sid_ids", torch.tensor(text_tokenizer.convert_tokens_to_ids(sid_tokens)), persistent=False
        )

    @classmethod
    def from_pretrained(cls, name: str | Path, sid_tokens: Sequence[str]) -> Self:
        """SID tokens that the model lacks are added as ordinary ones, since decoding drops special tokens."""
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
        """`[..., SID tokens]` from the model's last hidden states, `[..., width]`."""
        head = self.model.get_output_embeddings()
        bias = None if head.bias is None else head.bias[self.sid_ids]
        return torch.nn.functional.linear(hidden, head.weight[self.sid_ids], bias).float().log_softmax(-1)

    def sid_log_likelihood(self, input_ids: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """`[examples]`. Padding is on the right, where a causal model needs no mask to ignore it."""
        is_target = targets != IGNORED
        hidden = self.model.base_model(input_ids=input_ids, use_cache=False).last_hidden_state[is_target]
        picked = self.log_probs(hidden).gather(1, targets[is_target][:, None])[:, 0]
        return picked.new_zeros(len(input_ids)).index_add(0, is_target.nonzero()[:, 0], picked)

    def forward(self, **tasks: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """Each task's part of the weighted mean loss for one SID."""
        total_weight = sum(task["weights"].sum() for task in tasks.values())
        return {
            name: -(self.sid_log_likelihood(task["input_ids"], task["targets"]) * task["weights"]).sum() / total_weight
            for name, task in tasks.items()
        }

    def examples(self, prompts: Sequence[Sequence[int]], sids: Sequence[Sequence[int]]) -> dict[str, torch.Tensor]:
        """`input_ids` and `targets`, `[examples, length]`. A SID is given as positions among the SID tokens."""
        starts = np.array(list(map(len, prompts)))[:, None]
        ends = starts + np.array(list(map(len, sids)))[:, None]
        places = np.arange(ends.max())
        is_sid = (places >= starts) & (places < ends)
        tokens, answers = np.zeros(is_sid.shape, np.int64), np.full(is_sid.shape, IGNORED)
        tokens[places < starts] = np.fromiter(chain.from_iterable(prompts), np.int64)
        answers[is_sid] = np.fromiter(chain.from_iterable(sids), np.int64)
        tokens[is_sid] = self.sid_ids.cpu().numpy()[answers[is_sid]]
        return {"input_ids": torch.tensor(tokens[:, :-1]), "targets": torch.tensor(answers[:, 1:])}

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.text_tokenizer.save_pretrained(folder)
