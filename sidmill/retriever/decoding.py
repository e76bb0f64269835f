"""Decodes SIDs for a batch of prompts. Each hypothesis is one row of the model's own cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from sidmill.language.beam import BeamSearch, Hypotheses
from sidmill.language.trie import ROOT, Trie
from sidmill.retriever.network import SidNetwork


class SidDecoder:
    def __init__(self, network: SidNetwork, prompts: Sequence[Sequence[int]]) -> None:
        self._network, self._device = network, network.sid_ids.device
        width = max(map(len, prompts))
        lengths = torch.tensor([len(prompt) for prompt in prompts], device=self._device)
        left_padded = [[0] * (width - len(prompt)) + list(prompt) for prompt in prompts]
        self._input_ids = torch.tensor(left_padded, device=self._device)
        self._mask = (torch.arange(width, device=self._device) >= width - lengths[:, None]).long()
        self._positions = (self._mask.cumsum(1) - 1).clamp(min=0)
        self._cache: Any = None

    def log_probs(self) -> torch.Tensor:
        output = self._network.model.base_model(
            input_ids=self._input_ids,
            attention_mask=self._mask,
            position_ids=self._positions,
            cache=self._cache,
            use_cache=True,
        )
        self._cache = output.cache
        return self._network.log_probs(output.last_hidden_state[:, -1])

    def feed(self, slots: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        kept = torch.from_numpy(slots).to(self._device)
        self._cache.reorder_cache(kept)
        self._input_ids = self._network.sid_ids[torch.from_numpy(tokens).long().to(self._device)][:, None]
        self._mask = torch.nn.functional.pad(self._mask[kept], (0, 1), value=1)
        self._positions = self._positions[kept, -1:] + 1
        return np.arange(len(slots))


@torch.inference_mode()
def decode_sids(
    network: SidNetwork, prompts: Sequence[Sequence[int]], trie: Trie, beams: int
) -> list[list[tuple[int, float]]]:
    """For each prompt, return up to `beams` of the trie's rows with their log-likelihoods, best first."""
    start = Hypotheses.starting_at(np.full(len(prompts), ROOT), np.arange(len(prompts)))
    found = BeamSearch(trie, beams).run(SidDecoder(network, prompts), start)
    hits: list[list[tuple[int, float]]] = [[] for _ in prompts]
    for owner, row, score in zip(found.owners, trie.sequence[found.nodes].tolist(), found.scores.tolist(), strict=True):
        hits[owner].append((row, score))
    return hits
