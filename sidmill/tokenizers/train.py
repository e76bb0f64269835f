"""Trains a tokenizer of any kind, without Spark."""

import os
from pathlib import Path

import numpy as np

from sidmill.encoder import EncoderSpec
from sidmill.errors import InputError
from sidmill.kinds.tokenizer import TOKENIZER, TokenizerSettings
from sidmill.tokenizers import Tokenizer, hierarchical, rq_kmeans
from sidmill.tokenizers.examples import Examples
from sidmill.training.folders import Folder
from sidmill.training.output import OutputFolder

KMEANS_KINDS = {"rq-kmeans": rq_kmeans.train, "hierarchical": hierarchical.train}


def train_tokenizer(
    data: str | Path, out: str | Path, settings: TokenizerSettings, init_from: str | Path | None = None
) -> Tokenizer:
    """Train on the tokenizer export `data`, and save to `out`. `init_from` is an earlier `rq-vae` or `joint`."""
    export = Folder.open(data, TOKENIZER.data)
    encoder = EncoderSpec.from_json(export.manifest["encoder"], export.path)
    earlier = None if init_from is None else Tokenizer.load(Path(init_from).resolve())
    if earlier and (earlier.kind in KMEANS_KINDS or earlier.kind != settings.kind or earlier.encoder.id != encoder.id):
        raise InputError(
            f"--init-from needs an rq-vae or joint tokenizer of this kind ({settings.kind}) and the export's "
            f"encoder ({encoder.id}). {init_from} is {earlier.kind}, on {earlier.encoder.id}."
        )
    rows = export.read("train", ["query", "item_id", "mate_ids", "negative_ids"])
    examples = Examples.of(export.read("items"), rows, export.read("queries"))
    return fit_tokenizer(examples, encoder, settings, Path(out).resolve(), len(examples.item_vectors), earlier)


def fit_tokenizer(
    examples: Examples,
    encoder: EncoderSpec,
    settings: TokenizerSettings,
    out: Path,
    catalog_items: int,
    earlier: Tokenizer | None = None,
) -> Tokenizer:
    """Train a tokenizer on the examples, and save it to `out`."""
    if settings.kind not in KMEANS_KINDS:
        from sidmill.tokenizers.descent import fit_network

        return fit_network(examples, encoder, settings, out, catalog_items, earlier)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError(f"{settings.kind} trains in one process. Run it without torchrun.")
    output = OutputFolder(out)
    output.claim()
    vectors = np.unique(examples.item_vectors, axis=0)
    sample = np.random.default_rng(settings.seed).permutation(len(vectors))[: settings.sample_size]
    weights = KMEANS_KINDS[settings.kind](
        vectors[sample], levels=settings.levels, codewords=settings.codewords, seed=settings.seed
    )
    tokenizer = Tokenizer.trained(settings, encoder, weights, catalog_items)
    output.finish(tokenizer.save)
    return tokenizer
