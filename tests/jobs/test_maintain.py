import json
import os
import shutil
import time
from datetime import timedelta
from pathlib import Path

import pytest

from conf.maintain import MaintainSettings
from jobs.ads.history import with_content_hash
from jobs.clusters import clusters
from jobs.core.frames import to_rows
from jobs.core.warehouse import Warehouse
from jobs.embed import embed
from jobs.maintain import maintain
from jobs.maintain.folders import due_versions
from jobs.sids import sids
from jobs.status import status
from jobs.tokenizer import tokenizer
from schemas.ad_index import AD_INDEX_HOURS, INT_ABS_INDEX, INTENT_PROPOSALS
from schemas.inputs import ADS, ITEMS
from schemas.semantic_ids import ITEM_EMBEDDINGS, ITEM_SIDS
from sidmill.errors import InputError
from tests.jobs.test_sids import CROWDED, TITLES, stock
from tests.support import ad, day, item, put, stored


@pytest.mark.parametrize(
    ("events", "due"),
    [
        ("A1", ""),
        ("A1 b2", ""),
        ("A1 b2 c3", "b"),
        ("A1 b2 c380", ""),
        ("A1 B2", ""),
        ("A1 B2 C3", "a"),
        ("A1 B300 C301", ""),
        ("A1 B2 C3 A4", "b"),
        ("A1 b2 c3 B4 d5", "c"),
    ],
)
def test_a_version_is_due_once_it_has_been_out_of_use_for_long(events, due):
    """A letter and a day: in capitals if it was promoted then."""
    rows = [
        {"tokenizer_version": event[0].lower(), "promoted": event[0].isupper(), "at": day(int(event[1:]))}
        for event in events.split()
    ]
    assert due_versions(rows, day(400), MaintainSettings()) == set(due)


def age_files(table_folder, days):
    """As if all of the table's history were that old."""
    then = time.time() - days * 86_400
    for commit in Path(table_folder, "_delta_log").glob("*.json"):
        actions = list(map(json.loads, commit.read_text().splitlines()))
        for action in actions:
            action.get("remove", {})["deletionTimestamp"] = int(1000 * then)
        commit.write_text("\n".join(map(json.dumps, actions)))
    for file in Path(table_folder).rglob("*"):
        file.unlink() if file.suffix == ".crc" else os.utime(file, (then, then))


def test_old_hours_labels_exports_and_files_go_and_the_rest_stays(spark, options, tmp_path):
    root = tmp_path / "warehouse"
    put(spark, options(), ITEMS, [item("1", "Pan")])
    put(spark, options(), ITEMS, [item("1", "Pot")])
    # Under another path, of which Delta has cached nothing.
    root.rename(tmp_path / "new")
    age_files(tmp_path / "new" / "items", 8)
    root, options_now = tmp_path / "new", options(300)
    options_now.warehouse = str(root)

    hours = [day(200), day(290), day(299)]
    sizes = {"live_ads": 1, "indexed_ads": 1, "keys": 1, "labeler": "l", "vocabulary_version": "v"}
    put(spark, options_now, AD_INDEX_HOURS, [{"hour": hour, "as_of": hour, **sizes} for hour in hours])
    put(
        spark, options_now, INT_ABS_INDEX, [{"hour": h, "intent": "i", "abstract": "a", "ad_ids": ["1"]} for h in hours]
    )
    put(
        spark,
        options_now,
        ADS,
        [ad("1", "live"), ad("2", "lately", valid_to=day(290)), ad("3", "old", valid_to=day(2))],
    )
    texts = to_rows(with_content_hash(Warehouse(spark, str(root)).read(ADS)))
    put(spark, options_now, INTENT_PROPOSALS, [row | {"labeler": "l", "intent": row["title"]} for row in texts])
    for name in ("gdr/1", "retriever/1", "retriever/2", "retriever/notes"):
        (root / "exports" / name).mkdir(parents=True)
        (file := root / "exports" / name / ("notes.txt" if "notes" in name else "manifest.json")).write_text("{}")
        os.utime(file, (day(1).timestamp(),) * 2)
    (root / "_scratch" / "item_sids" / "0").mkdir(parents=True)

    counts = maintain(spark, options_now).counts
    assert counts["rows_removed"] == {"ad_index_hours": 1, "int_abs_index": 1, "intent_proposals": 1}
    assert [row["hour"] for row in stored(spark, options_now, INT_ABS_INDEX)] == hours[1:]
    assert {row["intent"] for row in stored(spark, options_now, INTENT_PROPOSALS)} == {"live", "lately"}
    assert {str(path.relative_to(root / "exports")) for path in root.glob("exports/*/*")} == {
        "gdr/1",
        "retriever/2",
        "retriever/notes",
    }
    assert not list(root.glob("_scratch/*"))
    # The files of the removed hour stay for a week, for whoever is reading them.
    assert len(list(root.glob("int_abs_index/hour=*/*.parquet"))) == 3
    assert len(list(root.glob("items/*.parquet"))) == 1
    assert [row["title"] for row in stored(spark, options_now, ITEMS)] == ["Pot"]


@pytest.mark.slow
def test_a_retired_version_loses_its_sids_and_upkeep_makes_nothing_stale(spark, options, tmp_path):
    stock(spark, options(), {str(n): title for n, title in enumerate(TITLES)})
    clusters(spark, options())
    versions = []
    for number in (1, 2, 3):
        settings = options(number, *CROWDED, f"tokenizer.levels={number}")
        versions.append(list(tokenizer(spark, settings, retrain=True).counts.values())[-1])
        sids(spark, settings)
    kept = [row for row in stored(spark, options(), ITEM_SIDS) if row["tokenizer_version"] != versions[1]]
    shutil.copytree(tmp_path / "warehouse/models/tokenizers" / versions[1], tmp_path / "copy")

    embed(spark, options(3))
    assert maintain(spark, options(4)).counts["files_compacted"] > 0
    assert sids(spark, options(4)).status == "skipped"
    assert {job["job"]: job["state"] for job in status(spark, options(4))["jobs"]}["sids"] == "fresh"

    put(spark, options(), ITEMS, [item(str(n), title) for n, title in enumerate(TITLES[:3])])
    counts = maintain(spark, options(day(3) + timedelta(31))).counts
    assert (counts["retired_tokenizers"], counts["rows_removed"]) == (
        [versions[1]],
        {"item_sids": 4, "item_embeddings": 1},
    )
    assert stored(spark, options(), ITEM_SIDS) == kept
    assert len(stored(spark, options(), ITEM_EMBEDDINGS)) == 3
    for way_back in ({"promote": versions[1]}, {"from_folder": tmp_path / "copy"}):
        with pytest.raises(InputError, match="cannot come back"):
            tokenizer(spark, options(40), **way_back)
    assert tokenizer(spark, options(40), promote=versions[2]).counts["active"] == versions[2]
