"""The tables that `clusters` writes."""

from schemas.table import Check, Column, Table, Unique

_LISTING = "A hash of what the offer says. Offers that differ only in size and colour share a listing."

PRODUCT_CLUSTERS = Table(
    name="product_clusters",
    description="One row for each live offer, with the cluster of its product.",
    made_by="sidmill clusters",
    columns=[
        Column("item_id", "string", "The offer."),
        Column("cluster_id", "string", "The id that is shared by the offers of one product.", required=True),
        Column("joined_by", "string", "given, label, group, gtin, mpn, title or score. Null for a lone offer."),
        Column("joined_to", "string", "The offer that it was first joined to."),
        Column("score", "double", "The score of that pair, if it was joined by its score."),
        Column("listing_id", "string", _LISTING),
        Column(
            "component_hash", "string", "A hash of all that decided the cluster. While it holds, the row is left alone."
        ),
        Column("clustered_title", "string", "The offer's title when it was last linked."),
    ],
    key=["item_id"],
)

CLUSTER_CHANGES = Table(
    name="cluster_changes",
    description="What became of cluster ids: one row for each part of a cluster that left it, or for its end.",
    made_by="sidmill clusters",
    columns=[
        Column(
            "revision",
            "bigint",
            "One more than the Delta version of `product_clusters` that it changed.",
            required=True,
        ),
        Column("at", "timestamp", "The run's `--at`.", required=True),
        Column("cluster_id", "string", "The id before the change.", required=True),
        Column(
            "change",
            "string",
            "`merged`: the id ended, and its largest part went to the successor. `split`: a smaller part went "
            "there. `retired`: all its offers were deleted.",
            required=True,
        ),
        Column("successor_id", "string", "Null if retired."),
        Column("offers", "bigint", "How many went.", required=True),
    ],
    checks=[Check("only_retired_lack_a_successor", "(change = 'retired') = (successor_id IS NULL)")],
    unique=[Unique("one_row_for_each_part", ["revision", "cluster_id", "successor_id"])],
    may_be_empty=True,
    run_times=["at"],
)

FORMER_CLUSTERS = Table(
    name="former_clusters",
    description="One row for each time that an offer changed or left its cluster, so that it can get that id back.",
    made_by="sidmill clusters",
    columns=[
        Column("revision", "bigint", "As in `cluster_changes`."),
        Column("item_id", "string", "The offer."),
        Column("cluster_id", "string", "Its cluster until then.", required=True),
        Column("listing_id", "string", "Its listing until then."),
        Column("clustered_title", "string", "Its title until then."),
    ],
    key=["revision", "item_id"],
    may_be_empty=True,
)

CLUSTER_LABELS = Table(
    name="cluster_labels",
    description="One row for each pair of offers that the user labelled. Labels add up from file to file.",
    made_by="sidmill clusters --labels FILE",
    columns=[
        Column("item_id_a", "string", "The lower id. Neither offer need be live."),
        Column("item_id_b", "string", "The higher id."),
        Column("same", "boolean", "Whether they are one product.", required=True),
    ],
    key=["item_id_a", "item_id_b"],
    may_be_empty=True,
)

GIVEN_CLUSTERS = Table(
    name="given_clusters",
    description="The user's own clusters, from the last file that gave any.",
    made_by="sidmill clusters --given FILE",
    columns=[
        Column("item_id", "string", "The offer. It need not be live."),
        Column("cluster_id", "string", "The id, which is used as it is in `product_clusters`.", required=True),
    ],
    key=["item_id"],
    may_be_empty=True,
)

CLUSTER_MODEL = Table(
    name="cluster_model",
    description="One row: what the last full run of `clusters` learned, for increments to reuse.",
    made_by="sidmill clusters",
    columns=[
        Column("model_id", "string", "A hash of the other columns."),
        Column("basis", "string", "A hash of the settings, the labels and the default weights.", required=True),
        Column("settings", "string", "The section `clusters`, as JSON.", required=True),
        Column("listings", "bigint", "How many the run saw.", required=True),
        Column("term_counts", "binary", "Listings by hashed term: 32-bit integers, compressed.", required=True),
        Column("weights", "string", "The weights of the pair score, as JSON.", required=True),
        Column(
            "survey", "string", "How common matches are, and whether sellers repeat listings, as JSON.", required=True
        ),
    ],
    key=["model_id"],
)

CLUSTER_CANDIDATES = Table(
    name="cluster_candidates",
    description="One row for each listing, with the listings that might be the same product.",
    made_by="sidmill clusters",
    columns=[
        Column("listing_id", "bigint", _LISTING),
        Column("model_id", "string", "The row of `cluster_model` that scored it.", required=True),
        Column("in_full_run", "boolean", "False if an increment added it.", required=True),
        Column("min_cosine", "double", "What a later listing must reach to become a candidate.", required=True),
        Column(
            "candidates",
            "array<struct<other_id:bigint,likeness:double,same_seller:boolean,seller:bigint,other_seller:bigint,"
            "score:double>>",
            "Likeness is in log-odds, the score is a probability, and sellers are hashed.",
            required=True,
        ),
    ],
    key=["listing_id"],
)

CLUSTER_TABLES = [
    CLUSTER_LABELS,
    GIVEN_CLUSTERS,
    CLUSTER_MODEL,
    CLUSTER_CANDIDATES,
    CLUSTER_CHANGES,
    FORMER_CLUSTERS,
    PRODUCT_CLUSTERS,
]
