"""Trains `rq-vae` and `joint` by gradient descent."""

import hashlib
import math
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import broadcast

from sidmill.encoder import Encoder, EncoderSpec
from sidmill.errors import InputError
from sidmill.kinds.tokenizer import TokenizerSettings
from sidmill.tokenizers import ENCODER, Tokenizer
from sidmill.tokenizers.examples import Examples
from sidmill.tokenizers.network import Joint, LossWeights, ResidualQuantizer, RqVae
from sidmill.training.loop import Batch, Trainer

EPOCHS = 30
MIN_STEPS = 100
STEPS_BETWEEN_RESTARTS = 50
# A codeword restarted later than this would have no time to settle.
LAST_RESTART_SHARE = 0.8


def fit_network(
    examples: Examples,
    spec: EncoderSpec,
    settings: TokenizerSettings,
    out: Path,
    catalog_items: int,
    earlier: Tokenizer | None,
) -> Tokenizer:
    is_joint = settings.kind == "joint"
    trains_encoder = is_joint and (
        torch.cuda.is_available() if settings.train_encoder is None else settings.train_encoder
    )
    data = hashlib.sha256(examples.item_vectors.data)
    data.update(examples.pairs.tobytes() + examples.mates.tobytes())
    trainer = Trainer(out, settings, data=data.hexdigest(), init_from=earlier and earlier.version)
    accelerator = trainer.accelerator
    encoder = Encoder(spec, "float32") if trains_encoder else None

    def sample_rows(size: int, step: int) -> np.ndarray:
        items = len(examples.item_vectors)
        return np.random.default_rng([settings.seed, step]).choice(items, min(size, items), replace=False)

    torch.manual_seed(settings.seed)
    first = torch.from_numpy(examples.item_vectors[sample_rows(20_000, 0)])
    quantizer = ResidualQuantizer(
        first,
        dimensions=settings.dimensions,
        decoded=settings.dimensions if is_joint else first.shape[1],
        levels=settings.levels,
        codewords=settings.codewords,
        dropout=settings.dropout,
    ).eval()
    if earlier is None:
        quantizer.start_codebooks(quantizer.project(first).detach(), settings.seed)
    else:
        try:
            quantizer.load_weights(earlier.weights)
        except (KeyError, RuntimeError):
            raise InputError(
                "--init-from needs the levels, codewords and dimensions that it was trained with."
            ) from None

    weights = LossWeights(
        commitment=settings.commitment_weight,
        retrieval=settings.retrieval_weight,
        cluster=settings.cluster_weight,
        temperature=settings.temperature,
    )
    model = Joint(quantizer, weights, encoder.network if encoder else None) if is_joint else RqVae(quantizer, weights)
    groups: list[dict[str, Any]] = [{"params": quantizer.parameters(), "lr": settings.learning_rate}]
    if encoder:
        groups.append({"params": encoder.network.parameters(), "lr": settings.encoder_learning_rate})
    rows_per_step = settings.batch_size * accelerator.num_processes
    steps = settings.steps or max(MIN_STEPS, math.ceil(EPOCHS * len(examples.item_vectors) / rows_per_step))

    def batches(start: int) -> Iterator[Batch]:
        for step in count(start):
            rng = np.random.default_rng([settings.seed, step, accelerator.process_index])
            if is_joint:
                yield joint_batch(examples, settings.batch_size, rng, encoder)
            else:
                yield {
                    "items": torch.from_numpy(
                        examples.item_vectors[rng.integers(len(examples.item_vectors), size=settings.batch_size)]
                    )
                }

    def restart_dead_codewords(step: int) -> None:
        if step % STEPS_BETWEEN_RESTARTS == 0 and step <= LAST_RESTART_SHARE * steps:
            rows = sample_rows(64 * settings.codewords, step)
            vectors = (
                encoder.encode_items(examples.item_texts.take(rows).to_pylist())
                if encoder
                else examples.item_vectors[rows]
            )
            quantizer.restart_dead_codewords(
                quantizer.eval().project(torch.from_numpy(vectors).to(accelerator.device)).detach()
            )
            broadcast(quantizer.codebooks.data)
            model.train()

    trainer.fit(model, [torch.optim.AdamW(groups)], batches, steps, restart_dead_codewords)
    trainer.finish(
        lambda folder: Tokenizer.trained(
            settings, encoder.save(folder / ENCODER) if encoder else spec, quantizer.weights(), catalog_items
        ).save(folder)
    )
    return Tokenizer.load(out)


def joint_batch(examples: Examples, size: int, rng: np.random.Generator, encoder: Encoder | None = None) -> Batch:
    draw = examples.draw(size, rng)
    items: Any = torch.from_numpy(examples.item_vectors[draw.items])
    queries: Any = torch.from_numpy(examples.query_vectors[draw.queries])
    if encoder:
        items = encoder.item_features(examples.item_texts.take(draw.items).to_pylist())
        queries = (
            encoder.query_features(examples.query_texts.take(draw.queries).to_pylist()) if len(draw.queries) else {}
        )
    masks = {"mates": torch.from_numpy(draw.mates), "is_no_negative": torch.from_numpy(draw.is_no_negative)}
    return {"items": items, "anchors": draw.anchors, "queries": queries, **masks}
