"""Tokenizers turn an item's vector into codes. All kinds share one interface and one folder format."""

import hashlib
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from sidmill.encoder import EncoderSpec
from sidmill.errors import InputError
from sidmill.kinds.tokenizer import TokenizerSettings
from sidmill.spelling import Spelling
from sidmill.tokenizers import hierarchical, projection, rq_kmeans
from sidmill.training.folders import MANIFEST, Folder, manifest_bytes

WEIGHTS, TOKENS, ENCODER = "weights.safetensors", "tokens.txt", "encoder"

QUANTIZERS = {
    "rq-kmeans": rq_kmeans.quantize,
    "hierarchical": hierarchical.quantize,
    "rq-vae": projection.quantize,
    "joint": projection.quantize,
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Tokenizer:
    kind: str
    encoder: EncoderSpec
    spelling: Spelling
    catalog_items: int
    """The size of the catalog that the tokenizer was made for."""
    reassigns_last_level: bool
    weights: Mapping[str, np.ndarray]

    @classmethod
    def trained(
        cls, settings: TokenizerSettings, encoder: EncoderSpec, weights: Mapping[str, np.ndarray], catalog_items: int
    ) -> Self:
        return cls(
            kind=settings.kind,
            encoder=encoder,
            spelling=Spelling(levels=settings.levels, codewords=settings.codewords, template=settings.token_template),
            catalog_items=catalog_items,
            reassigns_last_level=settings.reassign_last_level,
            weights=weights,
        )

    @property
    def shape(self) -> dict[str, object]:
        """The values of the settings that the folder records."""
        return {
            "kind": self.kind,
            "levels": self.spelling.levels,
            "codewords": self.spelling.codewords,
            "token_template": self.spelling.template,
            "reassign_last_level": self.reassigns_last_level,
        }

    def quantize(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the codes `[items, levels]` of vectors `[items, dimensions]`, and distances to the last codewords.

        An item's codes do not depend on its batch.
        """
        return QUANTIZERS[self.kind](self.weights, vectors, self.spelling.levels)

    @cached_property
    def version(self) -> str:
        digest = hashlib.sha256(self._manifest() + safetensors.numpy.save(dict(self.weights)))
        return f"{self.kind}-{digest.hexdigest()[:10]}"

    def save(self, folder: Path) -> None:
        """Write the tokenizer to `folder`. The manifest is written last, and marks the folder complete."""
        folder.mkdir(parents=True, exist_ok=True)
        if self.encoder.folder and Path(self.encoder.folder) != folder / ENCODER:
            shutil.copytree(self.encoder.folder, folder / ENCODER, dirs_exist_ok=True)
        (folder / WEIGHTS).write_bytes(safetensors.numpy.save(dict(self.weights)))
        (folder / TOKENS).write_bytes(self.spelling.token_list())
        (folder / MANIFEST).write_bytes(self._manifest())

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        manifest = Folder.open(folder, *QUANTIZERS).manifest
        try:
            return cls(
                kind=manifest["kind"],
                encoder=EncoderSpec.from_json(manifest["encoder"], Path(folder)),
                spelling=Spelling(**manifest["spelling"]),
                catalog_items=manifest["catalog_items"],
                reassigns_last_level=manifest["reassigns_last_level"],
                weights=safetensors.numpy.load(Path(folder, WEIGHTS).read_bytes()),
            )
        except (KeyError, OSError, TypeError, ValueError, safetensors.SafetensorError):
            raise InputError(
                f"{folder} is not a whole tokenizer folder. Make one with `sidmill train tokenizer`."
            ) from None

    def _manifest(self) -> bytes:
        return manifest_bytes(
            self.kind,
            encoder=asdict(self.encoder) | {"folder": self.encoder.folder and ENCODER},
            spelling=asdict(self.spelling),
            catalog_items=self.catalog_items,
            reassigns_last_level=self.reassigns_last_level,
        )
