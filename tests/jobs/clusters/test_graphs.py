import random

import pytest

from jobs.clusters.cluster_ids import with_cluster_ids
from jobs.clusters.components import components


def checkpointed(rows):
    return rows.localCheckpoint()


@pytest.mark.parametrize(("seed", "edges_per_task"), [(0, 10_000), (1, 150), (2, 60)])
def test_components_match_union_find(spark, seed, edges_per_task):
    rng = random.Random(seed)
    nodes = [rng.getrandbits(64) - 2**63 for _ in range(400)]
    chain = [(nodes[at], nodes[at + 1]) for at in range(80)]
    edges = chain + [(rng.choice(nodes), rng.choice(nodes)) for _ in range(180)]
    parent = {node: node for edge in edges for node in edge}

    def root(node):
        return node if parent[node] == node else root(parent[node])

    for a, b in edges:
        low, high = sorted((root(a), root(b)))
        parent[high] = low

    found = components(spark.createDataFrame(edges, "a long, b long"), checkpointed, edges_per_task)
    assert sorted(map(tuple, found.collect())) == sorted((node, root(node)) for node in parent)


def test_the_larger_part_keeps_the_id(spark):
    before = {"grows": "a", "splits": "cde", "big": "fg", "small": "h", "gone": "ij", "shrinks": "klm", "renamed": "n"}
    after = {"ab": None, "c": None, "de": None, "fgh": None, "m": None, "n": "mine", "z": None}
    stored = [(item, name) for name, items in before.items() for item in items]
    linked = [(item, items[0], given, 0, 0) for items, given in after.items() for item in items]
    rows, changes = with_cluster_ids(
        spark.createDataFrame(
            linked, "item_id string, lowest_item_id string, given string, listing_id long, component_hash long"
        ),
        spark.createDataFrame(stored, "item_id string, cluster_id string"),
        1,
        checkpointed,
    )

    ids = {row["item_id"]: row["cluster_id"] for row in rows.collect()}
    assert [ids[item] for item in "abdefghmn"] == [*["grows"] * 2, *["splits"] * 2, *["big"] * 3, "shrinks", "mine"]
    assert len({ids["c"], ids["z"]} - set(before)) == 2
    assert {tuple(row) for row in changes.drop("revision").collect()} == {
        ("splits", "split", ids["c"], 1),
        ("small", "merged", "big", 1),
        ("gone", "retired", None, 2),
        ("renamed", "merged", "mine", 1),
    }
