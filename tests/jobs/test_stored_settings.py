"""Leaving out a setting changes nothing. The tests of the pipeline, the clusters and the ad index have more cases."""

import json

import pytest

from schemas.inputs import ADS, ITEMS
from tests.support import stored, table_versions


@pytest.mark.parametrize(
    ("option", "text", "setting"),
    [
        ("ads", "ad_id,title,Who\n1,Pan,gender=f\n", "ingest.ads.targeting=Who"),
        ("events", "time,type,item_id\n2026-03-01 10:00,click,1\n", "ingest.timezone=Asia/Tokyo"),
        ("catalog", "item_id,title,Finish\n1,Pan,matt\n", "ingest.catalog.attributes=Finish"),
    ],
)
def test_a_file_read_again_with_no_settings_changes_no_table(sidmill, tmp_path, option, text, setting):
    (tmp_path / "a.csv").write_text(text)
    code, _, err = sidmill(f"ingest --{option} {{here}}/a.csv --set {setting}")
    assert code == 0 and f"{setting.partition('=')[0]} = " in err
    before = table_versions(tmp_path / "warehouse")
    code, out, err = sidmill(f"ingest --{option} {{here}}/a.csv --force")
    assert (code, "0 added or changed" in out, "settings:" in err) == (0, True, False)
    assert table_versions(tmp_path / "warehouse") == before


def test_each_source_keeps_its_mapping_and_a_snapshot_must_name_its_source(sidmill, spark, options, tmp_path):
    (tmp_path / "a.csv").write_text("item_id,Label\n1,Pan\n")
    (tmp_path / "b.csv").write_text("item_id,title\n1,Pot\n")
    (tmp_path / "mine.yaml").write_text("clusters: {threshold: 0.5, candidates: 3}\nspark: {my.secret: hush}")
    assert sidmill("ingest --catalog {here}/b.csv --source a --set ingest.catalog.title=Nowhere")[0] == 2
    assert (
        sidmill("ingest --catalog {here}/a.csv --source a --set ingest.catalog.title=Label --config mine.yaml")[0] == 0
    )
    code, _, err = sidmill("ingest --catalog {here}/a.csv")
    assert code == 2 and "came with a --source: a" in err
    assert sidmill("ingest --catalog {here}/b.csv --source b")[0] == 0
    assert [row["title"] for row in stored(spark, options(), ITEMS)] == ["Pan", "Pot"]

    def shown(arguments=""):
        out = sidmill(f"settings --json {arguments}")[1]
        assert "hush" not in out + (tmp_path / "warehouse" / "_state.json").read_text()
        rows = json.loads(out)["settings"]
        return {row["name"]: (row["value"], row["origin"], row["scope"]) for row in rows if row["origin"] != "default"}

    assert shown("--config mine.yaml --set clusters.threshold=0.6") == {
        "ingest.catalog.title": ("Label", "stored", "items/a"),
        "clusters.threshold": (0.6, "--set", ""),
        "clusters.candidates": (3, "--config", ""),
    }
    assert shown("--reset ingest.catalog --source b") != {} == shown("--reset ingest.catalog")


def test_a_loosened_gate_and_a_hint_hold_for_one_file(sidmill, spark, options, tmp_path):
    (tmp_path / "a.csv").write_text("ad_id;title;bid\n1;Pan;1,299\n2;;\n")
    hints = "--set ingest.max_rejected_share=0.5 --set ingest.decimal_mark=,"
    assert sidmill(f"ingest --ads {{here}}/a.csv {hints}")[0] == 0
    assert "unchanged" in sidmill("ingest --ads {here}/a.csv")[1]
    assert [row["bid"] for row in stored(spark, options(), ADS)] == [1.299]
    (tmp_path / "a.csv").write_text("ad_id;title;bid\n1;Pan;1,399\n2;;\n")
    assert [sidmill(f"ingest --ads {{here}}/a.csv {rest}")[0] for rest in ("", "--set ingest.decimal_mark=,")] == [2, 3]
