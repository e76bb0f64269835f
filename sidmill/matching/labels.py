"""Work out what labelled pairs imply: groups of offers that are the same, and any contradictions."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Label(NamedTuple):
    item_id_a: str
    item_id_b: str
    same: bool


class LabelGraph:
    """A graph of the labels, together with the `given` cluster of each labelled offer that has one."""

    def __init__(self, labels: Iterable[Label], given: Mapping[str, str]) -> None:
        self._labels, self._given = sorted(labels), given
        self._same: dict[str, list[str]] = defaultdict(list)
        first_member: dict[str, str] = {}
        by_given = [(first_member.setdefault(cluster, item), item) for item, cluster in sorted(given.items())]
        for a, b in [*((a, b) for a, b, same in self._labels if same), *by_given]:
            self._same[a].append(b)
            self._same[b].append(a)
        self.groups: dict[str, str] = {}
        """The group of each labelled offer, named by the lowest id among the offers that are the same as it."""
        for item in sorted({item for label in self._labels for item in label[:2]}):
            if item not in self.groups:
                self.groups.update(dict.fromkeys(self._reached_from(item), item))

    def apart_from(self) -> dict[str, list[str]]:
        """Map each offer that is labelled different from other offers to the groups of those offers."""
        apart = defaultdict(set)
        for a, b, same in self._labels:
            if not same:
                apart[a].add(self.groups[b])
                apart[b].add(self.groups[a])
        return {item: sorted(groups) for item, groups in apart.items()}

    def contradictions(self) -> Iterable[str]:
        for a, b, same in self._labels:
            if not same and self.groups[a] == self.groups[b]:
                yield f"{a} and {b} are labelled different, but {self._chain(a, b)}"
        first_given: dict[str, str] = {}
        for item in sorted(self._given.keys() & self.groups.keys()):
            first = first_given.setdefault(self.groups[item], item)
            if self._given[first] != self._given[item]:
                yield f"{first} and {item} are in different given clusters, but {self._chain(first, item)}"

    def _reached_from(self, start: str) -> dict[str, str]:
        """Map each offer that is the same as `start` to the offer before it on a shortest chain from `start`."""
        before, queue = {start: start}, deque([start])
        while queue:
            item = queue.popleft()
            for other in self._same[item]:
                if other not in before:
                    before[other] = item
                    queue.append(other)
        return before

    def _chain(self, start: str, end: str) -> str:
        before, chain = self._reached_from(end), [start]
        while len(chain) < 2 or chain[-1] != end:
            chain.append(before[chain[-1]])
        by = "labels and given clusters" if sum(item in self._given for item in chain) > 1 else "labels"
        return f"{by} also say {' = '.join(chain)}"
