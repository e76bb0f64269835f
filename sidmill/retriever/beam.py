"""Beam search that follows a trie, for a batch of prompts at once."""

from collections.abc import Sequence

import numpy as np
import torch

from sidmill.language.constrained import best_of_each
from sidmill.language.trie import ROOT, Trie
from sidmill.retriever.network import SidNetwork


@torch.inference_mode()
def beam_search(
    network: SidNetwork, prompts: Sequence[Sequence[int]], trie: Trie, beams: int
) -> list[list[tuple[int, float]]]:
    """For each prompt, up to `beams` of the trie's rows with their log-likelihoods, best first."""
    device = network.sid_ids.device
    width = max(map(len, prompts))
    input_ids = torch.tensor([[0] * (width - len(prompt)) + list(prompt) for prompt in prompts], device=device)
    lengths = torch.tensor([len(prompt) for prompt in prompts], device=device)
    mask = (torch.arange(width, device=device) >= width - lengths[:, None]).long()
    positions = (mask.cumsum(1) - 1).clamp(min=0)

    # The live hypotheses of all prompts, flat: there are fewer than `beams` where the trie is narrow.
    owner, nodes, scores = np.arange(len(prompts)), np.full(len(prompts), ROOT), np.zeros(len(prompts), np.float32)
    finished: list[list[tuple[int, float]]] = [[] for _ in prompts]
    cache = None
    while True:
        output = network.model.base_model(
            input_ids=input_ids, attention_mask=mask, position_ids=positions, cache=cache, use_cache=True
        )
        log_probs = network.log_probs(output.last_hidden_state[:, -1]).cpu().numpy()
        parent, nodes, scores = best_children(trie, nodes, scores, owner, log_probs, beams)
        owner = owner[parent]

        is_leaf = trie.sequence[nodes] >= 0
        for prompt, row, score in zip(
            owner[is_leaf], trie.sequence[nodes[is_leaf]].tolist(), scores[is_leaf].tolist(), strict=True
        ):
            finished[prompt].append((row, score))
        parent, nodes, scores, owner = (values[~is_leaf] for values in (parent, nodes, scores, owner))
        if not len(nodes):
            return [sorted(hits, key=lambda hit: (-hit[1], hit[0]))[:beams] for hits in finished]

        kept = torch.from_numpy(parent).to(device)
        cache = output.cache
        cache.reorder_cache(kept)
        input_ids = network.sid_ids[torch.from_numpy(trie.token[nodes]).long().to(device)][:, None]
        mask = torch.nn.functional.pad(mask[kept], (0, 1), value=1)
        positions = positions[kept, -1:] + 1


def best_children(
    trie: Trie, nodes: np.ndarray, scores: np.ndarray, owner: np.ndarray, log_probs: np.ndarray, beams: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One step: each owner's `beams` likeliest next nodes, as their parents' positions, their numbers and scores."""
    parent, children = trie.children(nodes)
    candidates = scores[parent] + log_probs[parent, trie.token[children]]
    best = best_of_each(owner[parent], candidates, beams)
    return parent[best], children[best], candidates[best]
