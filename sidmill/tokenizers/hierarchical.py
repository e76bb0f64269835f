"""k-means inside each parent cluster, as in DSI. The tree is stored level by level, like a trie."""

from collections.abc import Mapping

import numpy as np

from sidmill.tokenizers.rq_kmeans import kmeans, nearest, squared_distances


def train(vectors: np.ndarray, *, levels: int, codewords: int, seed: int) -> dict[str, np.ndarray]:
    """Train the tree, and return its `centroids` and each node's `first_child`.

    Node 0 is the root. A node with one distinct point has no children, and all codes below it are 0.
    """
    # Deep nodes hold a point or two each, so the tree is about as large as the sample. Half floats halve that.
    centroids: list[np.ndarray] = [np.zeros((1, vectors.shape[1]), np.float16)]
    child_counts = []
    groups = [np.asarray(vectors, np.float32)]
    for _ in range(levels):
        below = []
        for points in groups:
            own = (
                np.unique(kmeans(points, codewords, seed).astype(np.float16), axis=0) if len(points) > 1 else points[:0]
            )
            child_counts.append(len(own) if len(own) > 1 else 0)
            if child_counts[-1]:
                centroids.append(own)
                codes = nearest(points, own)
                below += [points[codes == code] for code in range(len(own))]
        groups = below
    first_child = np.cumsum([1, *child_counts, *[0] * len(groups)]).astype(np.int32)
    return {"centroids": np.concatenate(centroids), "first_child": first_child}


def quantize(tree: Mapping[str, np.ndarray], vectors: np.ndarray, levels: int) -> tuple[np.ndarray, np.ndarray]:
    first_child = tree["first_child"]
    codes = np.zeros((len(vectors), levels), np.int32)
    last_distances = np.full((len(vectors), max(1, np.diff(first_child).max())), np.inf, np.float32)
    last_distances[:, 0] = 0
    groups = [(0, np.arange(len(vectors)))]
    for level in range(levels):
        below = []
        for node, rows in groups:
            children = tree["centroids"][first_child[node] : first_child[node + 1]]
            if len(children):
                distances = squared_distances(vectors[rows], children)
                chosen = codes[rows, level] = distances.argmin(axis=1)
                below += [(first_child[node] + code, rows[chosen == code]) for code in np.unique(chosen)]
                if level == levels - 1:
                    last_distances[rows, : len(children)] = distances
        groups = below
    return codes, last_distances
