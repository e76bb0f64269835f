"""Connected components of a graph that fits in memory."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sidmill.matching.arrays import Array


def lowest_connected(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the nodes of the edges `(a[i], b[i])`, and the lowest node that each is connected to."""
    nodes, ends = np.unique(np.r_[a, b], return_inverse=True)
    graph = sparse.coo_array((np.ones(len(a), dtype=bool), tuple(ends.reshape(2, -1))), shape=(len(nodes),) * 2)
    _, component = connected_components(graph, directed=False)
    return nodes, nodes[np.unique(component, return_index=True)[1]][component]
