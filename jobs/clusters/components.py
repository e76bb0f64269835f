"""Connected components by contraction: each task solves the edges that it holds, and the graph shrinks."""

from collections.abc import Callable

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from udfs.matching import CONNECTED_DDL, connect

EDGES_PER_TASK = 5_000_000
Keep = Callable[[DataFrame], DataFrame]


def components(edges: DataFrame, keep: Keep, edges_per_task: int = EDGES_PER_TASK) -> DataFrame:
    """Return (node, component) for the nodes of the edges (a, b). A component is named after its lowest node.

    `keep` cuts the lineage. With hashes as nodes, the number of rounds is logarithmic in the graph's size.
    """
    edges = keep(edges.select("a", "b"))
    tasks = edges.count() // edges_per_task + 1
    if tasks == 1:
        return edges.repartition(1).mapInArrow(connect, CONNECTED_DDL)

    local = edges.repartition(tasks, "a").mapInArrow(connect, CONNECTED_DDL)
    contracted = keep(local.groupBy("node").agg(F.min("component").alias("part")))
    moved = edges.join(contracted.toDF("a", "x"), "a", "inner").join(contracted.toDF("b", "y"), "b", "inner")
    remaining = moved.where(F.col("x") != F.col("y")).select(
        F.least("x", "y").alias("a"), F.greatest("x", "y").alias("b")
    )
    of_parts = components(remaining.distinct(), keep, edges_per_task).withColumnRenamed("node", "part")
    return keep(
        contracted.join(of_parts, "part", "left").select("node", F.coalesce("component", "part").alias("component"))
    )
