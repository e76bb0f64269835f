"""How likely a causal model finds each answer after its prompt."""

from collections.abc import Sequence
from typing import Any

import torch

from sidmill.language.trie import PADDING, padded


def answered(prompts: Sequence[list[int]], answers: Sequence[list[int]], last: Sequence[int] = ()) -> dict[str, Any]:
    """`input_ids` and `targets`, `[examples, length]`, and `ends`. The tokens `last` follow, and are no target."""
    pairs = list(zip(prompts, answers, strict=True))
    inputs = padded([[*prompt, *answer, *last] for prompt, answer in pairs])
    targets = padded([[PADDING] * (len(prompt) - 1) + answer + [PADDING] * (1 + len(last)) for prompt, answer in pairs])
    return {
        "input_ids": torch.from_numpy(inputs.clip(min=0)).long(),
        "targets": torch.from_numpy(targets).long(),
        "ends": torch.from_numpy((inputs != PADDING).sum(1) - 1),
    }


def hidden_states(model: Any, input_ids: torch.Tensor) -> torch.Tensor:
    """Padding is on the right, where a causal model needs no mask to ignore it."""
    return model.base_model(input_ids=input_ids, use_cache=False).last_hidden_state


def log_likelihood(model: Any, hidden: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """`[examples]`. Logits are computed at the targets alone."""
    is_target = targets != PADDING
    logits = model.get_output_embeddings()(hidden[is_target]).float()
    picked = -torch.nn.functional.cross_entropy(logits, targets[is_target], reduction="none")
    return picked.new_zeros(len(targets)).index_add(0, is_target.nonzero()[:, 0], picked)
