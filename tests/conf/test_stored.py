import pytest

from conf.loading import load_settings, values_of
from conf.stored import StoredSettings

SECTIONS = ["ingest", "clusters", "embed", "labeler", "sids", "maintain"]


def given(*overrides):
    return values_of(load_settings(None, overrides), only_given=True)


def after(*commands, scope=""):
    stored = StoredSettings()
    for overrides in commands:
        stored.remember(given(*overrides.split()), SECTIONS, scope)
    return stored


@pytest.mark.parametrize(
    "override",
    [
        "spark.hadoop.fs.s3a.secret.key=hush",
        "embed.batch_size=8",
        "labeler.max_requests=2",
        "ingest.max_rejected_share=0.9",
        "sids.max_growth=99",
        "clusters.max_cluster_size=9999",
        "ingest.encoding=cp1252",
        "ingest.decimal_mark=,",
        "ingest.date_order=day-first",
        "ingest.sheet=Offers",
        "maintain.vacuum_hours=1",
        "training.test_share=0.3",
    ],
)
def test_secrets_machine_settings_loose_gates_hints_and_unused_settings_are_not_stored(override):
    assert after(override).of("") == {}


def test_only_what_was_set_is_stored_and_a_later_command_wins():
    stored = after("clusters.threshold=0.5 clusters.candidates=16", "clusters.threshold=0.6")
    assert stored.of("") == {"clusters.threshold": 0.6, "clusters.candidates": 16}
    assert stored.beneath(given("clusters.threshold=0.7")) == {"clusters.candidates": 16}


def test_a_lowered_gate_is_stored_and_outlasts_a_raised_one():
    assert after("sids.max_growth=3", "sids.max_growth=5").of("") == {"sids.max_growth": 3}


def test_null_drops_a_mapping():
    assert after("ingest.catalog.brand=Make", "ingest.catalog.brand=null", scope="items/a").of("items/a") == {}


def test_a_new_input_starts_from_its_sources_settings_and_an_old_one_keeps_its_own():
    stored = after("", scope="events/a")
    stored.remember(given("ingest.timezone=Asia/Tokyo"), SECTIONS, "ads/a")
    assert [stored.of(scope) for scope in ("events/a", "users/a", "ads/b")] == [
        {},
        {"ingest.timezone": "Asia/Tokyo"},
        {},
    ]


def test_settings_of_an_old_model_or_endpoint_do_not_reach_a_new_one(tmp_path, monkeypatch):
    assert after("embed.model=a embed.revision=v1 embed.max_tokens=9", "embed.model=b").of("") == {
        "embed.model": "b",
        "embed.max_tokens": 9,
    }
    served = "labeler.endpoint=http://127.0.0.1:1 labeler.model=big labeler.key_variable=OWN_KEY"
    assert "labeler.key_variable" in after(served, "labeler.model=bigger").of("")
    assert "labeler.key_variable" not in after(served, "labeler.endpoint=http://127.0.0.1:2 labeler.model=big").of("")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "small").mkdir()
    assert after(served, "labeler.model=small").of("") == {"labeler.model": str(tmp_path / "small")}
