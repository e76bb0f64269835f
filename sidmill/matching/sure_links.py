"""Joins that need no score: the user's knowledge, hard keys, and equal titles."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from sidmill.matching.keys import shop_of
from sidmill.matching.partition import Offer, Partition
from sidmill.matching.terms import TermCounts, grams, hash_terms
from sidmill.matching.titles import Kind, kind_of

# A key is a placeholder if the mean cosine between its offers' titles is below one of these thresholds.
_UNRELATED = 0.12
_LOOSELY_RELATED = 0.5
# A title whose rarest term weighs less names a kind of product, as "washing machine" does.
_VAGUE_WEIGHT = 0.65
# An offer is tried against this many clusters that hold its key. If all refuse it, it is left to its score.
_MAX_TRIES = 20


class SureLinks(NamedTuple):
    partition: Partition
    counts: TermCounts
    sellers_are_evidence: bool

    def join_known(self) -> None:
        for members in self._sharing(lambda offer: offer.given):
            self._join_all(members, "given")
        for members in self._sharing(lambda offer: offer.label_group):
            self._join_all(members, "label")

    def join_keys(self) -> None:
        offers = self.partition.offers
        for members in self._sharing(lambda offer: offer.group):
            if not self._is_placeholder(members):
                self._join_all(members, "group")
        for members in self._sharing(lambda offer: offer.gtin):
            if not self._is_placeholder(members):
                self._join_all(members, "gtin")
        for members in self._sharing(lambda offer: offer.mpn):
            if len({offers[at].gtin for at in members} - {None}) > 1:
                members = [at for at in members if offers[at].gtin is None]
            if not self._is_placeholder(members):
                self._join_all(members, "mpn")

    def join_titles(self, title_of: Callable[[Offer], Hashable]) -> None:
        for members in self._sharing(title_of):
            if not self._is_ambiguous([self.partition.offers[at] for at in members]):
                self._join_all(members, "title")

    def _sharing(self, key_of: Callable[[Offer], Hashable]) -> Iterable[list[int]]:
        holders: dict[Hashable, list[int]] = {}
        for at, offer in enumerate(self.partition.offers):
            if (key := key_of(offer)) is not None:
                holders.setdefault(key, []).append(at)
        return (members for members in holders.values() if len(members) > 1)

    def _join_all(self, members: list[int], reason: str) -> None:
        partition, offers = self.partition, self.partition.offers
        if reason in ("gtin", "mpn"):
            one_per_group = list({offers[at].group: at for at in members if offers[at].group}.values())
            for position, a in enumerate(one_per_group):
                for b in one_per_group[: min(position, _MAX_TRIES)]:
                    if _numbers_conflict(offers[a], offers[b]) and partition.root(a) != partition.root(b):
                        partition.keep_apart(a, b)
        firsts: list[int] = []
        for at in members:
            if not any(partition.join(first, at, reason) for first in firsts[:_MAX_TRIES]):
                firsts.append(at)

    def _is_placeholder(self, members: list[int]) -> bool:
        """Return whether the offers that share a key are unrelated, which makes the key a placeholder.

        Two unlike titles from two sellers are not enough, since they may just be in two languages.
        """
        by_title = {offer.terms: offer for offer in map(self.partition.offers.__getitem__, members)}
        size = len(by_title)
        sellers = {offer.seller or (offer.group and shop_of(offer.group)) for offer in by_title.values()}
        groups = {offer.group or terms for terms, offer in by_title.items()}
        is_one_sellers_habit = len(sellers) == 1 and None not in sellers and len(groups) > 1
        if size < (2 if is_one_sellers_habit else 3):
            return False
        vectors = self.counts.unit_vectors(grams([terms.replace(" ", "") for terms in by_title]))
        summed = np.bincount(np.unique(vectors.indices, return_inverse=True)[1], vectors.data)
        mean_cosine = (summed @ summed - vectors.data @ vectors.data) / (size * (size - 1))
        return mean_cosine < (_LOOSELY_RELATED if is_one_sellers_habit and size > 2 else _UNRELATED)

    def _is_ambiguous(self, offers: list[Offer]) -> bool:
        """Return whether the offers' title is vague, and is also seen on what must be different products."""
        if self.counts.weight(hash_terms(offers[0].terms.split())).max(initial=0) >= _VAGUE_WEIGHT:
            return False
        variant_sellers = [
            (offer.variant, offer.seller) for offer in offers if offer.seller and self.sellers_are_evidence
        ]
        gtins = {(offer.variant, offer.gtin) for offer in offers if offer.gtin}
        groups = {(offer.variant, offer.seller, offer.group) for offer in offers if offer.group}
        return (
            len(set(variant_sellers)) < len(variant_sellers)
            or len({each[:-1] for each in gtins}) < len(gtins)
            or len({each[:-1] for each in groups}) < len(groups)
        )


def _numbers_conflict(a: Offer, b: Offer) -> bool:
    ours, theirs = ({term for term in offer.terms.split() if kind_of(term) is not Kind.WORD} for offer in (a, b))
    return bool(ours - theirs and theirs - ours)
