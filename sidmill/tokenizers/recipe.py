from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sidmill.encoder import EncoderSpec
from sidmill.spelling import Spelling
from sidmill.tokenizers import Tokenizer


@dataclass(frozen=True, kw_only=True)
class TokenizerRecipe:
    """The `tokenizer` section of the settings, which documents each field."""

    kind: str
    levels: int
    codewords: int
    sample_size: int
    seed: int
    token_template: str
    reassign_last_level: bool
    dimensions: int
    steps: int | None
    batch_size: int
    learning_rate: float
    dropout: float
    commitment_weight: float
    retrieval_weight: float
    cluster_weight: float
    temperature: float
    train_encoder: bool | None
    encoder_learning_rate: float
    checkpoint_steps: int

    def tokenizer(self, encoder: EncoderSpec, weights: Mapping[str, np.ndarray], catalog_items: int) -> Tokenizer:
        return Tokenizer(
            kind=self.kind,
            encoder=encoder,
            spelling=Spelling(levels=self.levels, codewords=self.codewords, template=self.token_template),
            catalog_items=catalog_items,
            reassigns_last_level=self.reassign_last_level,
            weights=weights,
        )
