"""Residual k-means: each level clusters what the levels before it left unexplained."""

from collections.abc import Mapping

import numpy as np

ITERATIONS = 25


def train(vectors: np.ndarray, *, levels: int, codewords: int, seed: int) -> dict[str, np.ndarray]:
    """Return a codebook `[codewords, dimensions]` for each level. A small sample gives shorter codebooks."""
    residuals = np.array(vectors, np.float32)
    codebooks = {}
    for level in range(levels):
        codebook = codebooks[f"codebook.{level}"] = kmeans(residuals, codewords, seed + level)
        residuals -= codebook[nearest(residuals, codebook)]
    return codebooks


def quantize(codebooks: Mapping[str, np.ndarray], vectors: np.ndarray, levels: int) -> tuple[np.ndarray, np.ndarray]:
    residuals = np.array(vectors, np.float32)
    codes = np.empty((len(vectors), levels), np.int32)
    for level in range(levels):
        codebook = codebooks[f"codebook.{level}"]
        distances = squared_distances(residuals, codebook)
        codes[:, level] = distances.argmin(axis=1)
        residuals -= codebook[codes[:, level]]
    return codes, distances.astype(np.float32)


def kmeans(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return up to `count` distinct centroids."""
    import faiss

    # FAISS needs at least as many points as centroids.
    if len(points) > count:
        model = faiss.Kmeans(
            points.shape[1],
            count,
            niter=ITERATIONS,
            seed=seed,
            min_points_per_centroid=1,
            max_points_per_centroid=len(points),
        )
        model.train(points)
        points = np.asarray(model.centroids)
    return np.unique(points, axis=0)


def nearest(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    step = max(1, 2**22 // max(centroids.shape))
    blocks = (points[start : start + step] for start in range(0, len(points), step))
    return np.concatenate([squared_distances(block, centroids).argmin(axis=1) for block in blocks])


def squared_distances(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """Return the squared distances `[points, centroids]` in float64.

    Sums in float32 vary with the batch's shape by enough to change which centroid is nearest.
    """
    points, centroids = points.astype(np.float64), centroids.astype(np.float64)
    return (points**2).sum(axis=1)[:, None] - 2 * points @ centroids.T + (centroids**2).sum(axis=1)
