import pytest

from jobs.core.changes import Replace
from jobs.core.logs import last_checks
from jobs.core.options import RunOptions
from jobs.core.warehouse import Warehouse
from jobs.core.without_spark import for_reading
from jobs.ingest import ingest
from jobs.settings import settings
from jobs.status import status
from jobs.undo import history
from schemas.semantic_ids import TOKENIZERS
from sidmill.errors import GateError
from tests.jobs.core.test_publish import SEATS, publish, seats
from tests.support import day, put, write_csv


def no_spark():
    raise AssertionError("Spark was started.")


def test_status_settings_and_history_start_no_jvm_and_say_what_spark_says(spark, options, tmp_path):
    here = RunOptions(tmp_path / "50% of [é] #1", day(2), options(2, "ingest.catalog.title=words").settings)
    ingest(spark, here, catalog=write_csv(tmp_path / "a.csv", [{"sku": n, "words": f"Pan {n}"} for n in range(3)]))
    with pytest.raises(GateError):
        publish(spark, here, Replace(SEATS, seats(spark, ("a", 0, "Al"))))

    later = RunOptions(here.warehouse, day(3))
    for command in (status, settings, history):
        assert command(no_spark, later) == command(spark, later)
    assert {row["table"]: row["rows"] for row in status(no_spark, later)["tables"]}["items"] == 3
    checks = last_checks(for_reading(no_spark, here.warehouse))
    assert checks == last_checks(Warehouse(spark, here.warehouse))
    assert [check["check_name"] for check in checks if check["examples"]] == ["seat_is_positive"]


def test_both_engines_read_the_tokenizers_alike(spark, options):
    put(spark, options(), TOKENIZERS, [{"tokenizer_version": "v", "at": day(1), "sequence": 1, "promoted": True}])
    warehouses = [for_reading(each, options().warehouse) for each in (spark, no_spark)]
    ours, theirs = (
        each.query("SELECT * FROM tokenizers", {TOKENIZERS: each.version(TOKENIZERS)}) for each in warehouses
    )
    assert ours == theirs and ours[0]["at"] == day(1)
