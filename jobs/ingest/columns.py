"""Which of a catalog's columns go into which field, where the user has not said."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from conf.ingest import CatalogColumns
from jobs.files.fields import Part, listed, mapped_parts
from jobs.ingest import values, verdicts
from sidmill.errors import InputError

# After each field's own name, in order of preference.
USUAL_NAMES = {
    "item_id": "id|offer_id|variant_id|sku|product_id|sku_id|variant_sku|seller_sku|product_uid|listing_id|asin"
    "|article_number|item_number|item_no|product_code|stock_code|artikelnummer",
    "title": "product_title|item_title|product_name|item_name|name|produktname|titel|titre|nombre",
    "seller_id": "merchant_id|shop_id|store_id|vendor_id|seller|merchant|seller_name|shop",
    "brand": "brand_name|vendor|manufacturer|marke|hersteller|marque|marca",
    "category": "category_name|category_path|categories|product_type|product_category|google_product_category"
    "|category_level1_name|kategorie",
    "description": "product_description|item_description|long_description|body_html|short_description|beschreibung",
    "price": "regular_price|unit_price|variant_price|preis|prix|precio",
    "currency": "currency_code|price_currency",
    "gtin": "ean|upc|barcode|gtin13|ean13|ean_gtin|upc_ean|gtin_upc_ean_or_isbn|variant_barcode|isbn",
    "mpn": "manufacturer_part_number|part_number|model_number|model_no",
    "group_id": "item_group_id|parent_sku",
    "available": "availability|in_stock|stock_status|inventory|stock",
}
# Those of Google's product data specification that tell variants apart.
VARIANT_ATTRIBUTES = ("color|colour", "size", "material", "pattern")


def catalog_parts(mapping: CatalogColumns, *, is_snapshot: bool) -> list[Part]:
    required = ["item_id", "title"] if is_snapshot else ["item_id"]
    parts = mapped_parts(mapping, "ingest.catalog", required, is_partial=not is_snapshot, usual_names=USUAL_NAMES)
    if not mapping.item_id:
        hint = " If it takes several columns to tell rows apart: --set 'ingest.catalog.item_id=[COLUMN, COLUMN]'."
        parts[0] = replace(parts[0], hint=hint)
    return parts


def with_variant_attributes(parts: Sequence[Part], mapping: CatalogColumns) -> list[Part]:
    """For a full snapshot with no column of attributes: its colour, size and the like."""
    if mapping.attributes:
        return list(parts)
    named = [Part("attributes", names.split("|"), False, is_named=True) for names in VARIANT_ATTRIBUTES]
    return [*(part for part in parts if part.field != "attributes"), *named]


def id_fault(rows: DataFrame) -> str | None:
    """Why the column that was read as `item_id` cannot be one."""
    fields = [name for name in CatalogColumns.model_fields if name != "item_id"]
    sound = rows.where(F.isnull("problem")).withColumn("content", verdicts.row_hash(fields))
    by_id = sound.groupBy("item_id").agg(
        F.count("*").alias("rows"), (F.min("content") != F.max("content")).alias("differs")
    )
    has_id = F.coalesce("item_id", F.lit("")) != ""
    blank, rounded, conflicts, example = by_id.agg(
        F.sum(F.when(~has_id, F.col("rows"))),
        F.count_if(values.is_rounded(F.col("item_id"))),
        F.count_if(has_id & F.col("differs")),
        F.min(F.when(has_id & F.col("differs"), F.col("item_id"))),
    ).collect()[0]
    faults = {
        f"is blank in {blank or 0:,} rows": blank,
        f"has {rounded:,} numbers that a spreadsheet has rounded": rounded,
        f"has {conflicts:,} values that different rows share, such as {str(example)[:60]!r}": conflicts,
    }
    return " and ".join(fault for fault, count in faults.items() if count) or None


def no_usable_id(file: str, columns: Sequence[str], faults: dict[str, str]) -> InputError:
    tried = "; ".join(f"{column} {fault}" for column, fault in faults.items())
    first = shlex.quote(f"ingest.catalog.item_id={next(iter(faults))}")
    return InputError(
        f"Cannot tell which column of {file} is the item's id: {tried}. Its columns are: {listed(columns)}. Name it "
        "with --set ingest.catalog.item_id=COLUMN, or several with --set 'ingest.catalog.item_id=[COLUMN, COLUMN]'. "
        f"With --set {first}, the rows at fault are rejected."
    )
