import pytest

from schemas import TABLES
from scripts.write_reference import pages


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_keys_and_rules_name_declared_columns(table):
    named = {*table.key, *table.partition_by, *(name for rule in table.unique for name in rule.columns)}
    assert named <= set(table.column_names)
    assert len(set(table.column_names)) == len(table.columns)


def test_the_reference_pages_are_current():
    for path, text in pages().items():
        assert path.read_text(encoding="utf-8") == text, "Run `make docs`."
