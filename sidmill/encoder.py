"""Any Hugging Face text encoder, pinned to one revision, with its own pooling and prefixes."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from sidmill.errors import InputError
from sidmill.hub import folder_hash, quiet_hugging_face, unusable
from sidmill.precision import fast_precision

# Families that need prefixes, by their model cards, but do not declare them in their files: (query, item).
_UNDECLARED_PREFIXES = {
    r"(^|[/-])e5-(small|base|large)(?!.*instruct)": ("query: ", "passage: "),
    r"bge-(small|base|large)-en": ("Represent this sentence for searching relevant passages: ", ""),
    r"bge-(small|base|large)-zh": ("为这个句子生成表示以用于检索相关文章：", ""),
}


@dataclass(frozen=True, kw_only=True)
class EncoderSpec:
    """All that decides an item's vector. A tokenizer stores the one that it was trained on."""

    model: str
    revision: str
    """The hub's commit, or a hash of a folder's files."""
    columns: tuple[str, ...]
    max_tokens: int
    item_prefix: str | None = None
    """None for the model's own."""
    query_prefix: str | None = None
    folder: str | None = None
    """Where the weights are, if they were trained with a tokenizer and are kept in its folder."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], beside: Path) -> Self:
        """From the manifest of the folder `beside`."""
        folder = stored["folder"] and str(beside.resolve() / stored["folder"])
        return cls(**{**stored, "columns": tuple(stored["columns"]), "folder": folder})

    @property
    def id(self) -> str:
        """Vectors are stored under this and a hash of their text."""
        recipe = json.dumps([self.revision, self.max_tokens, self.item_prefix])
        return f"{self.model}@{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"


class Encoder:
    """Loads safetensors alone, and never runs a repository's code."""

    def __init__(self, spec: EncoderSpec, precision: str = "auto") -> None:
        quiet_hugging_face()
        import torch
        from sentence_transformers import SentenceTransformer

        self._spec = spec
        source = spec.folder or spec.model
        is_folder = Path(source).is_dir()
        if is_folder and folder_hash(Path(source)) != spec.revision:
            raise InputError(
                f"The files in {source} are not those that the tokenizer was trained on. Restore them, and keep "
                "a new model in a folder of its own."
            )
        device = "cuda" if torch.cuda.is_available() else "cpu"
        precision = fast_precision() if precision == "auto" else precision
        try:
            self.network = SentenceTransformer(
                source,
                revision=None if is_folder else spec.revision,
                device=device,
                trust_remote_code=False,
                model_kwargs={"use_safetensors": True, "dtype": getattr(torch, precision)},
            )
        except (OSError, ValueError) as error:
            raise unusable(source, "embed.model", error) from None
        self.network.max_seq_length = min(spec.max_tokens, self.network.max_seq_length or spec.max_tokens)

        known = (pair for family, pair in _UNDECLARED_PREFIXES.items() if re.search(family, spec.model.lower()))
        usual_query, usual_item = next(known, ("", ""))
        prompts = self.network.prompts
        default = prompts.get(self.network.default_prompt_name)
        own_item = prompts.get("document") or prompts.get("passage") or prompts.get("corpus") or default or usual_item
        own_query = prompts.get("query") or default or usual_query
        self._item_prefix = own_item if spec.item_prefix is None else spec.item_prefix
        self._query_prefix = own_query if spec.query_prefix is None else spec.query_prefix

    def encode_items(self, texts: Sequence[str], batch_size: int = 64) -> np.ndarray:
        """Unit vectors in float32, `[texts, dimensions]`."""
        return self._encode(texts, self._item_prefix, "document", batch_size)

    def encode_queries(self, texts: Sequence[str], batch_size: int = 64) -> np.ndarray:
        return self._encode(texts, self._query_prefix, "query", batch_size)

    def item_features(self, texts: Sequence[str]) -> dict[str, Any]:
        """The input of `network`, for training it."""
        return dict(self.network.preprocess(list(texts), prompt=self._item_prefix, task="document"))

    def query_features(self, texts: Sequence[str]) -> dict[str, Any]:
        return dict(self.network.preprocess(list(texts), prompt=self._query_prefix, task="query"))

    def save(self, folder: Path) -> EncoderSpec:
        """Store the weights as they are now, as an encoder of their own."""
        self.network.save(str(folder), create_model_card=False)
        return replace(
            self._spec,
            model="fine-tuned",
            revision=folder_hash(folder),
            folder=str(folder),
            item_prefix=self._item_prefix,
            query_prefix=self._query_prefix,
        )

    def _encode(self, texts: Sequence[str], prefix: str, task: str, batch_size: int) -> np.ndarray:
        encoded = self.network.encode(
            list(texts),
            prompt=prefix,
            task=task,
            batch_size=batch_size,
            convert_to_tensor=True,
            show_progress_bar=False,
        )
        vectors = encoded.float().cpu().numpy()
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
