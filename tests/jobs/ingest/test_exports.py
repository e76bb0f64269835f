"""Catalogs as shops export them, with no settings."""

from datetime import datetime

import pytest

from jobs.ingest import ingest
from schemas.inputs import EVENTS, ITEMS
from sidmill.errors import InputError
from tests.support import files_under, hour, stored, write_csv

SHOPIFY = """\
Handle,Title,Body (HTML),Vendor,Type,Published,Option1 Name,Option1 Value,Option2 Name,Option2 Value,Variant SKU,\
Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Variant Price,Variant Barcode,Image Src
tee,,,,,,,L,,Red,T,shopify,0,deny,21.00,8.05E+12,
tee,Tee &amp; co,"<p>Soft
<b>cotton</b></p>",Acme,Shirts,TRUE,Size,M,Colour,Red,T,shopify,3,deny,20.00,'0036000291452,a.jpg
tee,,,,,,,,,,,,,,,,b.jpg
tee,,,,,,,S,,Red,,shopify,0,continue,19.00,,
mug,Mug,,Borg,,FALSE,Title,Default Title,,,,,0,deny,5.00,,
"""


def test_a_shopify_export_gives_one_item_for_each_variant(spark, options, tmp_path):
    (tmp_path / "products.csv").write_text(SHOPIFY)
    counts = ingest(spark, options(), catalog=tmp_path / "products.csv")["items"].counts
    assert (counts["rows_read"], counts["rows_kept"], counts["reasons"]) == (5, 4, {"image_row": 1})
    assert counts["columns"]["item_id"] == ["Handle", "Option1 Value", "Option2 Value"]

    items = stored(spark, options(), ITEMS)
    assert [[row[name] for name in ("item_id", "attributes", "price", "gtin", "available")] for row in items] == [
        ["mug", None, 5, None, False],
        ["tee:L:Red", "Size: L; Colour: Red", 21, None, False],
        ["tee:M:Red", "Size: M; Colour: Red", 20, "0036000291452", True],
        ["tee:S:Red", "Size: S; Colour: Red", 19, None, True],
    ]
    assert {
        tuple(row[name] for name in ("title", "description", "brand", "category", "group_id")) for row in items[1:]
    } == {("Tee & co", "Soft cotton", "Acme", "Shirts", "tee")}


def test_the_id_is_a_column_without_blanks_or_conflicts_and_then_stays_that_column(spark, options, tmp_path):
    def catalog(*rows):
        (tmp_path / "a.csv").write_text("\n".join(["ID;SKU;Product Name;VENDOR;EAN;Colour", *rows]))
        return tmp_path / "a.csv"

    with pytest.raises(
        InputError, match=r"ID is blank in 1 rows; SKU has 1 values.*columns are: ID, SKU.*item_id=COLUMN"
    ):
        ingest(spark, options(), catalog=catalog(";a;Pan;;;", "2;a;Pot;;;"))

    first = catalog('1;007;Pan;Acme;="0036000291452";red', "1;008;Pot;;;", "1;008;Pot;;;")
    tried = ingest(spark, options(), catalog=first, dry_run=True)["items"].counts
    assert not (tmp_path / "warehouse").exists()
    assert tried["columns"] == {
        "item_id": ["SKU"],
        "title": ["Product Name"],
        "brand": ["VENDOR"],
        "gtin": ["EAN"],
        "attributes": ["Colour"],
    }
    ingest(spark, options(), catalog=first)
    assert [row | {"source": "default"} for row in tried["rows"]] == stored(spark, options(), ITEMS)
    assert [tried["rows"][0][name] for name in ("item_id", "gtin", "attributes")] == [
        "007",
        "0036000291452",
        "color: red",
    ]

    before = files_under(tmp_path / "warehouse")
    later = ingest(spark, options(2), catalog=catalog("1;007;Pan;;;", "2;;Lid;;;"), dry_run=True)["items"].counts
    assert (later["columns"]["item_id"], later["deleted"], len(later["refusals"])) == (["SKU"], 1, 2)
    assert [(row["reason"], row["line"]) for row in later["rejected"]] == [("missing_item_id", 3)]
    assert files_under(tmp_path / "warehouse") == before


def test_a_table_is_read_by_interval_and_a_late_row_counts_once(spark, options, tmp_path):
    def ingested(times, since, until):
        rows = spark.createDataFrame([(time, "click", "a") for time in times], "ts timestamp, event string, sku string")
        rows.createOrReplaceTempView("log")
        counts = ingest(spark, options(), events="table:log", since=hour(since), until=hour(until))["events"].counts
        return counts["rows_read"], counts["added_or_changed"]

    log = [hour(0, 30), hour(1), hour(1), hour(2)]
    assert ingested(log, 1, 2) == (2, 2)
    assert ingested([*log, hour(1)], 1, 3) == (4, 2)
    assert ingested(log, 5, 6) == (0, 0)
    assert sorted(row["event_time"] for row in stored(spark, options(), EVENTS)) == [hour(1)] * 3 + [hour(2)]

    as_text = write_csv(
        tmp_path / "log.csv", [{"time": f"2026-03-01 0{n}:00", "type": "click", "sku": "b"} for n in (1, 2)]
    )
    until = datetime.fromisoformat("2026-03-01T02:00")
    assert ingest(spark, options(), events=as_text, until=until, dry_run=True)["events"].counts["rows_read"] == 1
