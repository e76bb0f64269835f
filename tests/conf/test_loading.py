import pytest

from conf.loading import PROFILES, SettingsError, load_settings


def test_set_wins_over_the_file_which_wins_over_the_defaults(tmp_path):
    config = tmp_path / "settings.yaml"
    config.write_text("tokenizer:\n  levels: 3\n  codewords: 8\nsids:\nspark:\n  driver.memory: 6g\n")
    settings = load_settings(str(config), ["tokenizer.levels=4", "spark.sql.shuffle.partitions=7"])
    assert (settings.tokenizer.levels, settings.tokenizer.codewords, settings.tokenizer.seed) == (4, 8, 0)
    assert settings.spark == {"driver.memory": "6g", "sql.shuffle.partitions": "7"}


def test_column_names_stay_text(tmp_path):
    config = tmp_path / "mapping.yaml"
    config.write_text("ingest:\n  catalog:\n    item_id: [No, 010]\n")
    catalog = load_settings(
        str(config), ["ingest.catalog.title=Name: long", "ingest.catalog.group_id=[A, B]"]
    ).ingest.catalog
    assert (catalog.item_id, catalog.title, catalog.group_id) == (["No", "010"], "Name: long", ["A", "B"])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("tokenizer.level=3", "Did you mean tokenizer.levels"),
        ("levels=3", "Did you mean tokenizer.levels"),
        ("tokenizer.levels=many", "Bad value for tokenizer.levels.*'many'"),
        ("tokenizer.levels", "section.key=value"),
        ("tokenizer.token_template={code}", "Bad value for tokenizer.token_template"),
        ("ingest.encoding=klingon", "Bad value for ingest.encoding"),
        ("embed.columns=[brand]", "must include title"),
        ("training.test_share=0.95", "less than 1"),
    ],
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(SettingsError, match=message):
        load_settings(None, [override])


@pytest.mark.parametrize(("text", "message"), [("a: [", "not valid YAML"), ("- a", "must hold sections")])
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        load_settings(str(tmp_path / "bad.yaml"))


@pytest.mark.parametrize("profile", sorted(path.stem for path in PROFILES.glob("*.yaml")))
def test_each_profile_loads_and_changes_something(profile):
    assert load_settings(profile) != load_settings()
