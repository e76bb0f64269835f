"""Tokenizers turn an item's vector into codes. All kinds share one interface and one folder format."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from sidmill.encoder import EncoderSpec
from sidmill.errors import InputError
from sidmill.spelling import Spelling
from sidmill.tokenizers import rq_kmeans

FORMAT_VERSION = 1
MANIFEST, WEIGHTS, TOKENS = "manifest.json", "weights.safetensors", "tokens.txt"

Weights = Mapping[str, np.ndarray]
_QUANTIZERS: dict[str, Callable[[Weights, np.ndarray], np.ndarray]] = {"rq-kmeans": rq_kmeans.quantize}


@dataclass(frozen=True, kw_only=True, eq=False)
class Tokenizer:
    kind: str
    encoder: EncoderSpec
    spelling: Spelling
    catalog_items: int
    """The size of the catalog that it was made for."""
    weights: Weights

    def codes(self, vectors: np.ndarray) -> np.ndarray:
        """`[items, levels]` from the encoder's `[items, dimensions]`. An item's codes do not depend on its batch."""
        return _QUANTIZERS[self.kind](self.weights, vectors)

    @cached_property
    def version(self) -> str:
        files = self.to_files()
        return f"{self.kind}-{hashlib.sha256(files[MANIFEST] + files[WEIGHTS]).hexdigest()[:10]}"

    def to_files(self) -> dict[str, bytes]:
        """The folder's content by file name, for any file system."""
        manifest = {
            "format_version": FORMAT_VERSION,
            "kind": self.kind,
            "encoder": asdict(self.encoder),
            "spelling": asdict(self.spelling),
            "catalog_items": self.catalog_items,
        }
        return {
            WEIGHTS: safetensors.numpy.save(dict(self.weights)),
            TOKENS: "".join(f"{token}\n" for token in self.spelling.vocabulary).encode(),
            MANIFEST: json.dumps(manifest, indent=2).encode(),
        }

    @classmethod
    def from_files(cls, read: Callable[[str], bytes]) -> Self:
        manifest = json.loads(read(MANIFEST))
        if manifest["format_version"] > FORMAT_VERSION or manifest["kind"] not in _QUANTIZERS:
            raise InputError("This tokenizer is from a newer release. Upgrade sidmill to use it.")
        return cls(
            kind=manifest["kind"],
            encoder=EncoderSpec(**manifest["encoder"] | {"columns": tuple(manifest["encoder"]["columns"])}),
            spelling=Spelling(**manifest["spelling"]),
            catalog_items=manifest["catalog_items"],
            weights=safetensors.numpy.load(read(WEIGHTS)),
        )

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        return cls.from_files(lambda name: (Path(folder) / name).read_bytes())
