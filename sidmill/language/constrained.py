"""Beam search over a trie with the model's whole vocabulary, for several requests at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from sidmill.language.tree import Tips, TokenTree
from sidmill.language.trie import Trie


class Hypotheses(NamedTuple):
    owners: np.ndarray
    """Which request each belongs to."""
    nodes: np.ndarray
    scores: np.ndarray
    """Log-likelihoods."""
    slots: np.ndarray
    """In the tree. A finished hypothesis has that of the token before its last, which was not fed."""

    def take(self, rows: np.ndarray) -> "Hypotheses":
        return Hypotheses(*(values[rows] for values in self))


def search_until(
    stop_token: int,
    tree: TokenTree,
    tips: Tips,
    trie: Trie,
    start: Hypotheses,
    *,
    beams: int,
    margin: float = np.inf,
    is_open: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Hypotheses:
    """Each owner's best `beams` paths down to a `stop_token`, by owner and then best first.

    Paths more than `margin` below the owner's best are dropped, and so are nodes that are not `is_open`.
    """
    live, found = start, start.take(np.zeros(0, int))
    while len(live.nodes):
        parent, children = trie.children(live.nodes)
        if is_open:
            is_kept = is_open(children)
            parent, children = parent[is_kept], children[is_kept]
        tokens = trie.token[children].astype(np.int64)
        steps = tree.log_probs(tips)[torch.from_numpy(parent), torch.from_numpy(tokens)].cpu().numpy()
        grown = Hypotheses(live.owners[parent], children, live.scores[parent] + steps, live.slots[parent])

        # Scores only fall, so a path that finished ones have pushed out of the beam can never return.
        pool = Hypotheses(*map(np.concatenate, zip(found, grown, strict=True)))
        is_finished = np.concatenate([np.ones(len(found.nodes), bool), tokens == stop_token])
        best = best_of_each(pool.owners, pool.scores, beams)
        floor = np.full(start.owners.max() + 1, -np.inf)
        np.maximum.at(floor, pool.owners, pool.scores - margin)
        best = best[pool.scores[best] >= floor[pool.owners[best]]]
        found, live = pool.take(best[is_finished[best]]), pool.take(best[~is_finished[best]])
        if len(live.nodes):
            tips = tree.grow(live.slots, trie.token[live.nodes, None].tolist())
            live = live._replace(slots=tips.slots)
    return found


def best_of_each(groups: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """The positions of each group's `count` highest scores, by group."""
    order = np.lexsort((-scores, groups))
    in_order = groups[order]
    return order[np.arange(len(order)) - np.searchsorted(in_order, in_order) < count]
