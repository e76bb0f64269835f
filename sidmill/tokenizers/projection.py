"""The trained part of `rq-vae` and `joint` that coding needs, in NumPy, so that executors load no torch for it."""

from collections.abc import Mapping

import numpy as np

from sidmill.tokenizers import rq_kmeans


def quantize(weights: Mapping[str, np.ndarray], vectors: np.ndarray, levels: int) -> tuple[np.ndarray, np.ndarray]:
    """Project the vectors as `ResidualQuantizer.project` does, and return their codes and last-level distances."""

    def linear(name: str, inputs: np.ndarray) -> np.ndarray:
        return inputs @ weights[f"head.{name}.weight"].T + weights[f"head.{name}.bias"]

    standard = (vectors.astype(np.float64) - weights["center"]) * weights["scale"]
    projected = linear("direct", standard) + linear("output", np.maximum(linear("hidden", standard), 0))
    return rq_kmeans.quantize(weights, projected / np.linalg.norm(projected, axis=1, keepdims=True), levels)
