"""The tables that `clusters` writes."""

from schemas.table import Column, Table

PRODUCT_CLUSTERS = Table(
    name="product_clusters",
    description="One row for each live offer, with the cluster of its product.",
    made_by="sidmill clusters",
    columns=[
        Column("item_id", "string", "The offer."),
        Column("cluster_id", "string", "Shared by the offers of one product.", required=True),
    ],
    key=["item_id"],
)

CLUSTER_TABLES = [PRODUCT_CLUSTERS]
