"""Merges the near-duplicate intents of one category."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sidmill.ads.keys import intent_stem


@dataclass
class Intent:
    intent: str
    support: int
    is_known: bool
    spellings: list[str] = field(default_factory=list)


def merge_intents(
    support: Mapping[str, int],
    known: Sequence[str],
    embed: Callable[[Sequence[str]], np.ndarray],
    min_similarity: float,
) -> list[Intent]:
    """Merge spellings into intents, each of which is named by its leading spelling.

    Each spelling joins the first leader that it resembles, so that no chain joins distant spellings. The `known`
    spellings of the last vocabulary lead first, and never merge with each other. The most common spellings lead next.
    """
    is_known = set(known)
    spellings = sorted({*support, *known}, key=lambda text: (text not in is_known, -support.get(text, 0), text))
    vectors = embed(spellings)
    leader_vectors = np.zeros_like(vectors)
    leaders: list[Intent] = []
    by_stem: dict[str, Intent] = {}
    for text, vector in zip(spellings, vectors, strict=True):
        leader = None
        if text not in is_known:
            near = np.flatnonzero(leader_vectors[: len(leaders)] @ vector >= min_similarity)
            # An encoder barely tells a "ps4 game" from a "ps5 game".
            alike = (leaders[at] for at in near if _numbers(leaders[at].intent) == _numbers(text))
            leader = by_stem.get(intent_stem(text)) or next(alike, None)
        if leader:
            leader.spellings.append(text)
        else:
            leader_vectors[len(leaders)] = vector
            leaders.append(leader := Intent(text, 0, text in is_known))
        leader.support += support.get(text, 0)
        by_stem.setdefault(intent_stem(text), leader)
    return [leader for leader in leaders if leader.support]


def _numbers(text: str) -> list[str]:
    return re.findall(r"\d+", text)
