"""What commit 1eeb469 stored opens whole. tests/fixtures/write_format_1.py wrote it."""

import json
import tarfile
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from conf.ads import LabelerSettings
from jobs.ads.backend import labeler_spec
from jobs.core.frames import to_rows
from jobs.core.memory import recall
from jobs.core.options import RunOptions
from jobs.core.warehouse import Warehouse
from jobs.export import current_rows, export
from jobs.pipeline import run
from jobs.report import WrittenReport
from schemas import TABLES
from sidmill.ads.labeler import Ad
from sidmill.ads.local import LocalLabeler
from sidmill.ads.search import AdRetriever
from sidmill.onepiece.search import Searcher
from sidmill.retriever.search import Retriever
from sidmill.tokenizers import Tokenizer
from tests.services import delta_rows
from tests.sidmill.serving.running import serving
from tests.support import day, files_under, table_versions

RELEASE_DIFFERS = "this release of sidmill computes it differently"
DAY_7 = "--at 2026-03-07"


@pytest.fixture
def released(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def expected(released, table):
    return [json.loads(line) for line in (released / "expected" / f"{table}.jsonl").read_text().splitlines()]


def identifiers(spark, options):
    """Return each live item's SID and cluster id."""
    rows = current_rows(spark, options, "item_sids").join(current_rows(spark, options, "product_clusters"), "item_id")
    return {row["item_id"]: (row["sid"], row["cluster_id"]) for row in to_rows(rows)}


def assert_kept(now, before):
    """No SID moves. The matcher has changed, so an offer that was alone may have found its product."""
    assert {name: sid for name, (sid, _) in now.items()} == {name: sid for name, (sid, _) in before.items()}
    sizes = Counter(cluster for _, cluster in before.values())
    assert all(now[name][1] == cluster for name, (_, cluster) in before.items() if sizes[cluster] > 1)


def test_the_warehouse_keeps_its_ids_and_settings_and_takes_a_new_job(
    sidmill, spark, released, brands_job, chat_server, monkeypatch
):
    root, options = released / "warehouse", RunOptions(released / "warehouse", day(7))
    clusters = {row["item_id"]: row["cluster_id"] for row in expected(released, "product_clusters")}
    ids = {row["item_id"]: (row["sid"], clusters[row["item_id"]]) for row in expected(released, "item_sids")}

    def stale(arguments=""):
        jobs = json.loads(sidmill(f"status --json {DAY_7} {arguments}")[1])["jobs"]
        return {job["job"]: job["reason"] for job in jobs if job["state"] != "fresh"}

    untouched = files_under(root)
    changed = dict.fromkeys(["clusters", "sids", "diagnostics", "training-tables"], RELEASE_DIFFERS)
    assert stale() == changed | {"brands": "it has not run yet"}
    assert recall(Warehouse(spark, str(root))).settings.scopes == {
        "": {"clusters.one_offer_per_seller": True, "training.test_share": 0.3},
        "ads/default": {"ingest.ads.targeting": "Who", "ingest.timezone": "Europe/Berlin"},
        "events/default": {"ingest.timezone": "Europe/Berlin"},
        **{f"{table}/default": {} for table in ("items", "query_labels", "users")},
        **{
            f"tokenizer/{row['tokenizer_version']}": {
                f"tokenizer.{name}": value
                for name, value in {"levels": 3, "codewords": 4, "dimensions": 8, "steps": 20}.items()
            }
            | ({} if row["promoted"] else {"tokenizer.kind": "rq-kmeans"})
            for row in expected(released, "tokenizers")
        },
    }
    code, _, err = sidmill(f"run {DAY_7}")
    assert code == 2 and "labelled by any@" in err
    assert files_under(root) == untouched

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Warehouse, "mark_format", Mock(side_effect=KeyboardInterrupt))
        run(spark, options.with_settings({"labeler.endpoint": chat_server.url, "labeler.model": "any"}))
    before, labeler = table_versions(root), f"--set labeler.endpoint={chat_server.url} --set labeler.model=any"
    files = " ".join(f"--{name} {{here}}/inputs/{name}.csv" for name in ("catalog", "ads", "events"))
    monkeypatch.setattr("jobs.report.report", lambda *_: WrittenReport("", ""))
    code, out, err = sidmill(f"run {files} {DAY_7} {labeler}")
    assert code == 0, err
    inputs = ["items", "ads", "events", "item_embeddings", "item_sids", "tokenizers", "ad_labels"]
    assert [table_versions(root)[name] for name in inputs] == [before[name] for name in inputs]
    assert not chat_server.asked()
    assert json.loads((root / "_sidmill.json").read_text()) == {"format_version": 2}
    assert_kept(identifiers(spark, options), ids)

    assert "Brands" in out and "Count the offers of each brand" in sidmill("--help")[1]
    assert sidmill(f"brands --json {DAY_7}")[1:] == (json.dumps({"brands": 9}, indent=2) + "\n", "brands: up to date\n")
    assert "one_offer_per_seller is no longer stored" in sidmill("settings --reset clusters")[2]
    assert stale() == {
        "clusters": "clusters.one_offer_per_seller changed since it ran",
        "sids": "it comes after clusters",
        "diagnostics": "it comes after clusters, sids",
        "training-tables": "it comes after clusters, sids",
    }


@pytest.mark.slow
def test_every_table_reads_as_it_did_and_every_job_can_run_again(sidmill, spark, released, chat_server):
    options = RunOptions(released / "warehouse")
    for name in (path.stem for path in (released / "expected").glob("*.jsonl")):
        export(spark, options, name, released / "out.jsonl")
        found = [json.loads(line) for line in (released / "out.jsonl").read_text().splitlines()]
        old_columns = list(next(iter(expected(released, name)), TABLES[name].column_names))
        assert sorted(([row[c] for c in old_columns] for row in found), key=repr) == sorted(
            (list(row.values()) for row in expected(released, name)), key=repr
        ), name
    before = identifiers(spark, options)
    labeler = f"--set labeler.endpoint={chat_server.url} --set labeler.model=any"
    commands = [f"run --force {labeler}", "maintain", "tokenizer --retrain", "export retriever --to {here}/data"]
    assert [sidmill(f"{command} --at 2026-03-08")[0] for command in commands] == [0] * len(commands)
    assert_kept(identifiers(spark, options), before)


def test_the_models_answer_as_they_did(released):
    models, recorded = released / "models", json.loads((released / "expected" / "models.json").read_text())
    vectors = np.stack(pd.read_parquet(released / "exports/tokenizer/items").sort_values("item_id")["embedding"])
    for name, version in recorded["versions"].items():
        tokenizer = Tokenizer.load(models / name)
        assert (tokenizer.version, tokenizer.quantize(vectors)[0].tolist()) == (version, recorded["codes"][name])
    found = {
        "retriever": Retriever(models / "retriever").search(["kettle"], system="model")[0],
        "gdr": AdRetriever(models / "gdr", released / "exports/ad-index").search("kettle", at=day(7)),
        "onepiece": Searcher(models / "onepiece", models / "onepiece-ranking").search("kettle"),
    }
    for kind, hits in found.items():
        assert dict(hit[:2] for hit in hits) == pytest.approx(dict(recorded["hits"][kind]), abs=1e-3), kind
    labeler = LocalLabeler(labeler_spec(LabelerSettings(model=str(models / "ad-labeler"))), {"pan": "pan"})
    assert labeler.label([Ad("Acme")])[0].abstract == "Acme"


@pytest.mark.slow
def test_onepiece_is_validated_served_and_predicts_as_it_searches(sidmill, released):
    for mode in ("retrieval", "ranking"):
        part = released / "exports/onepiece" / mode
        (part / "test-00000.parquet").rename(part / "validation-00000.parquet")
        code, _, err = sidmill(f"train onepiece --data exports/onepiece --out {mode} --mode {mode} --steps 4")
        assert code == 0 and err.count("validation_") == 4, err

    expected = [hit.item_id for hit in Searcher(released / "retrieval").search("kettle", top=3)]
    with serving(model=released / "retrieval") as ask:
        assert [hit["item_id"] for hit in ask("/search?q=kettle&top=3")[1]["hits"]] == expected
    (released / "head.csv").write_text("query\nkettle\n")
    assert sidmill("predict --model {here}/retrieval --queries {here}/head.csv --top 3 --warehouse new")[0] == 0
    assert [
        row["item_id"] for row in sorted(delta_rows(released / "new", "predictions"), key=lambda row: row["rank"])
    ] == expected


@pytest.mark.parametrize("kind", ["retriever", "ad-labeler", "gdr", "onepiece", "tokenizer"])
def test_training_goes_on_from_each_export_and_model(sidmill, released, kind):
    earlier, settings = f"models/{kind}", ""
    if kind == "tokenizer":
        earlier = "models/tokenizer-joint"
        settings = "--set tokenizer.levels=3 --set tokenizer.codewords=4 --set tokenizer.dimensions=8"
    code, _, err = sidmill(f"train {kind} --data exports/{kind} --init-from {earlier} --out next --steps 1 {settings}")
    assert code == 0 and (released / "next" / "manifest.json").exists(), err
