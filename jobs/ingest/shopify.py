"""Shopify's product export, in which a product's first row has what its variants share."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from conf.ingest import CatalogColumns
from jobs.files.fields import Part, mapped_parts
from jobs.files.reader import joined_id
from jobs.files.shapes import Shape
from jobs.ingest import values, verdicts
from jobs.ingest.reading import Reader, Reading
from udfs.files.rows import column_key

OPTIONS = (1, 2, 3)
# The older header first, then today's.
_NAMES = {
    "brand": "Vendor",
    "category": "Type|Product Category",
    "description": "Body (HTML)",
    "price": "Variant Price",
    "gtin": "Variant Barcode|Barcode",
    "mpn": "Google Shopping / MPN|Google Shopping / Manufacturer part number (MPN)",
    "group_id": "Handle|URL handle",
}
_OWN = {
    "handle": "Handle|URL handle",
    "published": "Published|Published on online store",
    "status": "Status",
    "sku": "Variant SKU|SKU",
    "tracker": "Variant Inventory Tracker|Inventory tracker",
    "quantity": "Variant Inventory Qty|Inventory quantity",
    "policy": "Variant Inventory Policy|Continue selling when out of stock",
    **{f"option{n}_{half}": f"Option{n} {half}" for n in OPTIONS for half in ("name", "value")},
}
_SHARED = ["title", "brand", "category", "description", "published", "status", *(f"option{n}_name" for n in OPTIONS)]
# The fields that are made from several columns, for the user to read.
MADE_FROM = {
    "item_id": ["handle", *(f"option{n}_value" for n in OPTIONS)],
    "attributes": [f"option{n}_value" for n in OPTIONS],
    "available": ["published", "status", "quantity", "policy"],
}


def is_shopify(columns: Sequence[str]) -> bool:
    keys = set(map(column_key, columns))
    return {"title", "option1value"} <= keys and bool(keys & {"handle", "urlhandle"}) and "itemid" not in keys


def shopify_parts(mapping: CatalogColumns, *, is_snapshot: bool) -> list[Part]:
    fields = mapped_parts(mapping, "ingest.catalog", ["title"], is_partial=not is_snapshot, usual_names=_NAMES)
    return [*fields, *(Part(name, names.split("|"), False) for name, names in _OWN.items())]


def read_export(reader: Reader, shapes: Sequence[Shape], *, is_snapshot: bool) -> Reading:
    mapping = reader.settings.catalog
    read = reader.read(shopify_parts(mapping, is_snapshot=is_snapshot), shapes)
    made = {
        name: [column for part in parts for column in read.columns.get(part, [])] for name, parts in MADE_FROM.items()
    }
    columns = {name: found for name in CatalogColumns.model_fields if (found := (made | read.columns).get(name))}
    return read.with_rows(reader.cached(as_items(read.rows, mapping)), columns=columns)


def as_items(rows: DataFrame, mapping: CatalogColumns) -> DataFrame:
    """Turn rows of `shopify_parts`, in any order, into a catalog's fields. What the user has mapped stays."""

    def filled(name: str) -> Column:
        return F.nullif(F.col(name), F.lit(""))

    product = Window.partitionBy(F.coalesce(filled("handle"), "raw_row"))
    title_row_first = F.struct(filled("title").isNull(), "file", "line", "raw_row")
    shared = {
        name: F.coalesce(
            filled(name),
            F.min_by(name, F.when(F.isnull("problem") & filled(name).isNotNull(), title_row_first)).over(product),
            name,
        )
        for name in _SHARED
    }
    has_nothing = F.coalesce(*map(filled, ("title", "sku", "price", "option1_value"))).isNull()
    variants = rows.withColumns({**shared, "problem": F.coalesce("problem", F.when(has_nothing, verdicts.IMAGE_ROW))})

    # Shopify's word for a product with no options.
    chosen = [F.nullif(filled(f"option{n}_value"), F.lit("Default Title")) for n in OPTIONS]
    quantity = values.decimal(F.col("quantity"))
    sells_on = F.lower(F.coalesce("policy", F.lit(""))).isin("continue", "true")
    is_sold_out = filled("tracker").isNotNull() & (quantity <= 0) & ~sells_on
    is_hidden = ~values.flag(F.col("published")) | (F.lower(filled("status")) != "active")
    is_image = F.col("problem").eqNullSafe(verdicts.IMAGE_ROW)
    made = {
        "item_id": F.when(filled("handle").isNotNull(), joined_id(F.col("handle"), *chosen)),
        "attributes": F.concat_ws(
            "; ",
            *(F.when(v.isNotNull(), F.concat_ws(": ", filled(f"option{n}_name"), v)) for n, v in enumerate(chosen, 1)),
        ),
        "available": F.when(is_sold_out | is_hidden, "false").otherwise("true"),
    }
    items = variants.withColumns({name: value for name, value in made.items() if not getattr(mapping, name)})
    # An image row must not keep alive an item with its product's bare handle.
    return items.withColumn("item_id", F.when(~is_image, F.col("item_id"))).drop(*_OWN)
