"""The tables that `ingest` writes."""

from schemas.table import Check, Column, Table

ITEMS = Table(
    name="items",
    description="One row for each live offer. A deleted offer has no row.",
    made_by="sidmill ingest --catalog FILE",
    columns=[
        Column("item_id", "string", "The file's id. It starts with `NAME:` under `--source NAME`."),
        Column("title", "string", "With white space collapsed.", required=True),
        Column("seller_id", "string", "As the source names the seller."),
        Column("brand", "string", "As given."),
        Column("category", "string", "As given."),
        Column("description", "string", "With white space collapsed."),
        Column("attributes", "string", "Text or JSON. Several columns give `Name: value; Name: value`."),
        Column("price", "double", "In `currency`."),
        Column("currency", "string", "From its own column, or else from the price's text."),
        Column("gtin", "string", "The barcode, with its leading zeros. It may be invalid."),
        Column("mpn", "string", "The manufacturer's part number."),
        Column("group_id", "string", "Shared by the variants of one listing, within a source and seller."),
        Column("available", "boolean", "True unless the file says otherwise.", required=True),
        Column("source", "string", "The `--source` that owns the row, or `default`.", required=True),
    ],
    key=["item_id"],
    checks=[Check("title_is_not_blank", "title <> ''"), Check("price_is_not_negative", "price >= 0")],
)

QUERY_LABELS = Table(
    name="query_labels",
    description="One row for each query and item that were judged together.",
    made_by="sidmill ingest --queries FILE",
    columns=[
        Column("query", "string", "With white space collapsed."),
        Column("item_id", "string", "It need not be in `items`."),
        Column("relevance", "double", "Higher is better, on any scale. Null means relevant."),
        Column("segment", "string", "The kind of query, if the file gives one."),
    ],
    key=["query", "item_id"],
    checks=[Check("query_is_not_blank", "query <> ''")],
    may_be_empty=True,
)

REJECTED_ROWS = Table(
    name="rejected_rows",
    description=(
        "One row for each input row that was not accepted. A snapshot replaces the rejections of its source's "
        "catalog. Any other input replaces only those from the same path."
    ),
    made_by="sidmill ingest --catalog FILE",
    columns=[
        Column("at", "timestamp", "The `--at` of the ingest.", required=True),
        Column("target", "string", "The table that the row was meant for.", required=True),
        Column("source", "string", "The `--source`, or `default`.", required=True),
        Column("input", "string", "The file, folder or glob that was ingested.", required=True),
        Column("file", "string", "The file that holds the row.", required=True),
        Column("line", "bigint", "Where the row starts, from 1. Null for Parquet and Delta."),
        Column("item_id", "string", "Null where it could not be read."),
        Column("raw_row", "string", "The row as it was written, or as JSON for Parquet and Delta.", required=True),
        Column("reason", "string", "The rule that it broke, such as `missing_title`.", required=True),
    ],
    may_be_empty=True,
)
