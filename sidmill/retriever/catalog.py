"""The items that a retriever may return, in the order of their SIDs, with the trie and the indexes over them."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sidmill.catalog.encoder import CatalogEncoder
from sidmill.catalog.words import Texts
from sidmill.devices import release_freed_memory
from sidmill.encoder import Encoders
from sidmill.language.trie import PADDING, Trie
from sidmill.search.arrays import load_arrays, save_arrays
from sidmill.search.cells import VectorIndex
from sidmill.search.filters import FILTER_COLUMNS, FilterIndex
from sidmill.search.lexical import LexicalIndex
from sidmill.spelling import Spelling
from sidmill.training.folders import Folder
from sidmill.vectors import to_matrix, with_wide_offsets

INDEX = "index"


@dataclass(frozen=True)
class SidTree:
    """The trie of the SIDs. The rows from a node's `lowest` to its `highest` lie below it."""

    trie: Trie
    lowest: np.ndarray
    highest: np.ndarray

    @classmethod
    def sorting(cls, spelling: Spelling, batches: Iterable[pa.RecordBatch]) -> tuple[Self, np.ndarray]:
        """Take rows with `codes` and `collision_code`, and return their tree and the order in which it has them.

        The rows are turned into tokens a batch at a time, since tokens take half the memory of codes.
        """
        parts = [
            spelling.token_positions(to_matrix(batch["codes"], spelling.levels), batch["collision_code"].to_numpy())
            for batch in batches
        ]
        longest = max((part.shape[1] for part in parts), default=1)
        parts = [np.pad(part, [(0, 0), (0, longest - part.shape[1])], constant_values=PADDING) for part in parts]
        tokens = np.concatenate(parts or [np.zeros((0, 1), np.int8)])
        del parts
        order = np.lexsort(tokens.T[::-1])
        trie = Trie.build(tokens[order])
        return cls(trie, *trie.spans()), order


@dataclass(frozen=True)
class Indexes:
    tree: SidTree
    lexical: LexicalIndex
    filters: FilterIndex
    clicks_before: np.ndarray
    """For each row, the summed weights of the training queries that all earlier rows answer. It has one more entry."""


@dataclass(frozen=True)
class Catalog:
    items: pa.Table
    """The available items' `item_id`, `sid` and `title`, and any `cluster_id` and columns to filter on."""
    indexes: Indexes
    vectors: Mapping[str, VectorIndex]
    """The index of the `catalog` encoder, and that of the `pretrained` one, as far as there are such encoders."""

    @classmethod
    def build(cls, source: "Source", encoder: CatalogEncoder | None, earlier: "Catalog | None" = None) -> Self:
        # Sorting the postings takes much memory, so it is over before the vectors are made.
        lexical = LexicalIndex.of(source.texts)
        release_freed_memory()
        vectors = {"catalog": source.vectors(encoder) if encoder else None, "pretrained": source.pretrained_vectors()}
        centroids = {name: index.centroids for name, index in earlier.vectors.items()} if earlier else {}
        return cls(
            source.items.drop_columns(["codes", "collision_code"]).combine_chunks(),
            Indexes(
                source.tree,
                lexical,
                FilterIndex.of(source.items),
                np.append(0, np.cumsum(source.clicks())),
            ),
            {name: VectorIndex.of(own, centroids.get(name)) for name, own in vectors.items() if own is not None},
        )

    @classmethod
    def load(cls, model: Path) -> Self:
        folder = model / INDEX
        vectors = {found.name: load_arrays(VectorIndex, found) for found in sorted(folder.glob("vectors/*"))}
        items = pa.ipc.open_file(pa.memory_map(str(folder / "items.arrow"))).read_all()
        return cls(items, load_arrays(Indexes, folder), vectors)

    def save(self, model: Path) -> None:
        save_arrays(self.indexes, model / INDEX)
        for name, index in self.vectors.items():
            save_arrays(index, model / INDEX / "vectors" / name)
        with pa.ipc.new_file(model / INDEX / "items.arrow", self.items.schema) as file:
            file.write_table(self.items)


class Source:
    """Reads the available items of an export. A model of format 1 has only their `sids`, and is read as one too."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        listed = folder.read("sids").filter(pc.field("available"))
        self.tree, order = SidTree.sorting(Spelling(**folder.manifest["spelling"]), listed.to_batches())
        wanted = ["item_id", "sid", "title", "codes", "collision_code", "cluster_id", *FILTER_COLUMNS]
        self.items = with_wide_offsets(listed.select([name for name in wanted if name in listed.column_names])).take(
            order
        )

    @cached_property
    def item_texts(self) -> pa.ChunkedArray:
        return self._of_items("text") if self.folder.files("items") else self.items["title"]

    @cached_property
    def texts(self) -> Texts:
        return Texts.of(text.as_py() for text in self.item_texts)

    def vectors(self, encoder: CatalogEncoder) -> np.ndarray:
        return encoder.vectors(self.texts, np.arange(len(self.texts)), encoder.word_features(self.texts))

    def pretrained_vectors(self) -> np.ndarray | None:
        if not (len(self.items) and Encoders.from_json(self.folder.manifest, self.folder.path).pretrained):
            return None
        stored = self.folder.read("items", ["item_id", "embedding"])
        return to_matrix(stored["embedding"])[rows_of(self.items["item_id"], stored["item_id"])]

    def labels(self, split: str) -> pa.Table:
        """Return a split's `query`, `segment` and `weight`, with the `row` of each one's item, if that is available."""
        schema = pa.schema(
            {"query": pa.string(), "item_id": pa.string(), "segment": pa.string(), "weight": pa.float64()}
        )
        has_rows = self.folder.files(split, "query2code")
        labels = self.folder.read(split, schema.names, "query2code") if has_rows else schema.empty_table()
        rows = rows_of(labels["item_id"], self.items["item_id"])
        return labels.append_column("row", pa.array(rows)).filter(rows >= 0)

    def clicks(self) -> np.ndarray:
        labels = self.labels("train")
        return np.bincount(labels["row"].to_numpy(), labels["weight"].to_numpy(), len(self.items))

    def _of_items(self, column: str) -> pa.ChunkedArray:
        stored = with_wide_offsets(self.folder.read("items", ["item_id", column]))
        return stored[column].take(rows_of(self.items["item_id"], stored["item_id"]))


def catalog_digest(export: Folder) -> str:
    """Exports with one digest give one `Catalog`."""
    digest = hashlib.sha256()
    for path in (*export.files("sids"), *export.files("items"), *export.files("train", "query2code")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def rows_of(ids: pa.ChunkedArray, among: pa.ChunkedArray) -> np.ndarray:
    """Return each id's position, or -1."""
    return pc.index_in(ids.cast(pa.large_string()), among.cast(pa.large_string())).fill_null(-1).to_numpy()
