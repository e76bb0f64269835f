"""The warehouse's tokenizers: their folders, and which of them are in use."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from jobs.core.frames import to_rows
from jobs.core.warehouse import Version, Warehouse
from schemas.semantic_ids import RETIRED_TOKENIZERS, TOKENIZERS
from sidmill.encoder import Encoders
from sidmill.tokenizers import Tokenizer
from sidmill.training.folders import MANIFEST, list_files

_known_rows: dict[tuple[str, Version], list[dict[str, Any]]] = {}


def folder_of(version: str) -> str:
    """Return a version's folder. It lies outside the `tokenizers` table, where a vacuum would delete it."""
    return f"models/tokenizers/{version}"


@dataclass(frozen=True)
class Registry:
    warehouse: Warehouse
    rows: Sequence[dict[str, Any]]
    """The rows of `tokenizers`, oldest first."""

    @classmethod
    def read(cls, warehouse: Warehouse, version: Version | None = None) -> Self:
        """Read a version of `tokenizers`, by default the newest."""
        version = version or warehouse.version(TOKENIZERS)
        if version is None:
            return cls(warehouse, [])
        if (key := (warehouse.root, version)) not in _known_rows:
            _known_rows[key] = warehouse.query("SELECT * FROM tokenizers ORDER BY sequence", {TOKENIZERS: version})
        return cls(warehouse, _known_rows[key])

    @property
    def versions(self) -> list[str]:
        return list(dict.fromkeys(row["tokenizer_version"] for row in self.rows))

    def active(self, at: datetime | None = None) -> str | None:
        promoted = [row for row in self.rows if row["promoted"] and (at is None or row["at"] <= at)]
        return promoted[-1]["tokenizer_version"] if promoted else None

    @property
    def in_use(self) -> list[str]:
        """The active version, then the candidate: the newest one, if it came after the last promotion."""
        newest = self.rows[-1]["tokenizer_version"] if self.rows else None
        return list(dict.fromkeys(filter(None, [self.active(), newest])))

    def retired(self) -> set[str]:
        """Return the versions whose SIDs and folders `maintain` has given up. None of them can come back."""
        if not self.warehouse.version(RETIRED_TOKENIZERS):
            return set()
        return {row["tokenizer_version"] for row in to_rows(self.warehouse.read(RETIRED_TOKENIZERS))}

    def load(self, version: str) -> Tokenizer:
        return Tokenizer.load(self.warehouse.files.on_driver(self.warehouse.path(folder_of(version))))

    def encoders_of(self, version: str) -> Encoders:
        """Read a version's encoders from its manifest alone. No weights are fetched, so they cannot be opened."""
        manifest = json.loads(self.warehouse.files.read(self.warehouse.path(f"{folder_of(version)}/{MANIFEST}")))
        return Encoders.from_json(manifest, Path())

    def save(self, tokenizer: Tokenizer) -> None:
        """A version is a hash of its folder, so a known one is left alone. Any other folder is a killed run's."""
        if tokenizer.version not in self.versions:
            target = self.warehouse.path(folder_of(tokenizer.version))
            self.warehouse.files.delete(target)
            with tempfile.TemporaryDirectory() as local:
                tokenizer.save(Path(local))
                list_files(Path(local))
                self.warehouse.files.upload(local, target)
