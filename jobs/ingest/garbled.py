"""The gates that tell a garbled feed from an honest change."""

from collections.abc import Sequence
from functools import partial

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType, MapType

from schemas.table import Check
from sidmill.same_product import ProductFacts
from udfs.columns import over_batches
from udfs.same_product import are_same_products

# However small the source, this many of its rows may change in any way.
SPARED_ROWS = 4
# A column that is still in the file counts as lost once this share of its values has gone.
MAX_EMPTIED_SHARE = 0.5
_CONFIRM = "Nothing was changed. If the file is right, pass --accept-changes."


def rewritten_gate(
    stored: DataFrame, changed: DataFrame, max_share: float, min_title_overlap: float
) -> tuple[DataFrame, Check]:
    """Check the share of the `stored` items that the `changed` rows turn into other products."""
    facts = F.struct(*ProductFacts._fields)
    edited = stored.select("item_id", facts.alias("old")).join(changed.select("item_id", facts.alias("new")), "item_id")
    is_same = over_batches(partial(are_same_products, min_title_overlap), "boolean")
    rewritten = edited.where(F.col("old") != F.col("new")).where(~is_same("old", "new"))
    new_facts = (F.col(f"new.{name}").alias(f"new_{name}") for name in ProductFacts._fields)
    rows = stored.select("item_id", *ProductFacts._fields).join(
        rewritten.select("item_id", *new_facts), "item_id", "left"
    )
    advice = f"The file turns these items into other products, which would cost them their SIDs. {_CONFIRM}"
    return rows, Check("item_is_the_same_product", "new_title IS NULL", max_share, SPARED_ROWS, advice=advice)


def lost_columns_gate(
    stored: DataFrame, changed: DataFrame, id_column: str, columns: Sequence[str], absent: Sequence[str]
) -> tuple[DataFrame, Check]:
    """Check that no stored row loses a value to a column that is `absent` from the file, or blank in most of it."""

    def filled(rows: DataFrame, name: str) -> DataFrame:
        def has_value(column: str) -> Column:
            kind = rows.schema[column].dataType
            if isinstance(kind, BooleanType):
                # A missing column of availability puts everything on sale. A full one may do so too.
                return ~F.col(column) & F.lit(column in absent)
            return F.size(column) > 0 if isinstance(kind, MapType) else F.isnotnull(column)

        names = F.array_compact(F.array(*(F.when(has_value(column), column) for column in columns)))
        return rows.withColumn(name, names)

    now = filled(changed, "has").select(id_column, "has")
    both = filled(stored, "had").select(id_column, "title", "had").join(now, id_column, "left")
    rows = both.withColumn("loses", F.array_except("had", F.coalesce("has", "had")))
    tally = rows.select("loses", F.explode("had").alias("name")).groupBy("name")
    lost = sorted(
        name
        for name, had, loses in tally.agg(F.count("*"), F.count_if(F.array_contains("loses", F.col("name")))).collect()
        if loses > (0 if name in absent else max(SPARED_ROWS, MAX_EMPTIED_SHARE * had))
    )
    shown = rows.select(
        id_column, "title", F.array_intersect("loses", F.lit(lost).cast("array<string>")).alias("loses")
    )
    advice = f"The file has lost {', '.join(lost)}, which the last snapshot had. {_CONFIRM}"
    return shown, Check("row_keeps_its_columns", "size(loses) = 0", advice=advice)
