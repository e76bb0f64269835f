"""Finds the live items for queries, with a trained model folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import torch

from sidmill.errors import InputError
from sidmill.kinds.retriever import RETRIEVER
from sidmill.prompts import query_prompt, require_words
from sidmill.retriever.decoding import decode_sids
from sidmill.retriever.network import SidNetwork
from sidmill.retriever.sid_trie import sid_trie
from sidmill.spelling import Spelling
from sidmill.training.folders import Folder

# Each hypothesis holds a copy of its prompt's keys and values.
HYPOTHESES_PER_BATCH = 1_600


class Hit(NamedTuple):
    item_id: str
    score: float
    """The log-likelihood of the SID."""
    sid: str
    title: str

    def line(self) -> str:
        return f"{self.score:7.2f}  {self.item_id}  {self.title}"


class Retriever:
    def __init__(self, model: str | Path, sids: str | Path | None = None) -> None:
        """Load the model with the SIDs that it was trained with, or with those of the newer export `sids`."""
        self.folder = Folder.open(model, RETRIEVER.model)
        source = self.folder if sids is None else Folder.open(sids, RETRIEVER.data)
        self.folder.require_tokenizer_of(source)
        spelling = Spelling(**self.folder.manifest["spelling"])

        listed = source.read("sids")
        listed = listed.filter(pc.field("available"))
        self._items = listed.select(["item_id", "sid", "title"])
        self._trie = sid_trie(spelling, listed.to_batches())
        device = "cuda" if torch.cuda.is_available() else "cpu"
        self._network = SidNetwork.from_pretrained(self.folder.path, spelling.vocabulary).to(device).eval()

    def search(self, queries: Sequence[str], top: int = 10, beams: int = 100) -> list[list[Hit]]:
        """Return the best `top` available items for each query. The beam is at least `top` wide."""
        if isinstance(queries, str):
            raise InputError(f"Retriever.search takes a list of queries, as in search([{queries!r}]).")
        beams = max(beams, top)
        prompts = [query_prompt(query, self.folder.manifest["max_prompt_chars"]) for query in queries]
        per_batch = max(1, HYPOTHESES_PER_BATCH // beams)
        results = []
        for start in range(0, len(prompts), per_batch):
            batch = self._network.prompt_ids(prompts[start : start + per_batch])
            with torch.autocast("cuda", torch.bfloat16, enabled=torch.cuda.is_available()):
                found = decode_sids(self._network, batch, self._trie, beams)
            for hits in found:
                items = self._items.take(pa.array([row for row, _ in hits[:top]], pa.int64())).to_pylist()
                results.append([Hit(score=score, **item) for item, (_, score) in zip(items, hits, strict=False)])
        return results


def search_items(model: str, query: str, data: str | None, top: int, *, beams: int = 100) -> list[Hit]:
    """Answer `sidmill search` with a retriever."""
    require_words(query)
    return Retriever(model, data).search([query], top, beams)[0]
