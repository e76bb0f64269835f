"""Events, users and times."""

from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from conf.ingest import IngestSettings
from jobs.core.frames import to_rows
from jobs.core.session import session_setting
from jobs.ingest import ingest
from jobs.ingest.times import with_times
from schemas.inputs import EVENTS, REJECTED_ROWS, USERS
from sidmill.errors import InputError
from tests.support import day, stored, write_csv

NOON = datetime(2026, 3, 4, 12, 5, tzinfo=UTC)


def read_times(spark, texts, **settings):
    rows = spark.createDataFrame(
        [("f", line, None, text) for line, text in enumerate(texts, 1)],
        "file string, line int, problem string, t string",
    )
    return [row["read_t"] for row in to_rows(with_times(rows, ["t"], IngestSettings(**settings)).orderBy("line"))]


def test_every_spelling_of_a_time_reads_the_same(spark):
    zoned = [
        "2026-03-04T12:05:00Z",
        "2026-03-04 14:05:00.000+02:00",
        "Wed, 04 Mar 2026 07:05:00 -0500",
        "2026-03-04 12:05 UTC",
    ]
    epochs = ["1772625900", "1772625900000", "1772625900.0", "1772625900000000000"]
    local = ["2026/3/4 13:05", "04.03.2026 13:05:00", "March 4, 2026 1:05 PM", "4-Mar-26 13:05", "2026年3月4日 13:05"]
    unreadable = [
        "",
        None,
        "soon",
        "March 2026",
        "2026-02-30",
        "2026-03-04 25:00",
        "2026-03-04 12:05 CST",
        "46085",
        "12:05",
    ]
    found = read_times(spark, [*zoned, *epochs, *local, *unreadable], timezone="europe/berlin")
    assert found == [NOON] * 13 + [None] * len(unreadable)


def test_a_date_that_reads_two_ways_is_settled_by_its_file_or_refused(spark):
    assert read_times(spark, ["04/03/2026 12:05", "13/03/2026"])[0] == NOON
    assert read_times(spark, ["3/4/26 12:05 pm", "3/13/26"])[0] == NOON
    with pytest.raises(InputError, match=r"ingest\.date_order"):
        read_times(spark, ["04/03/2026 12:05"])


def test_a_log_counts_once_and_keeps_its_repeats(spark, options, tmp_path):
    lines = [
        "A,1,2026-03-01 23:30,17.0",
        "A,1,2026-03-01 23:30,17.0",
        "B,-2,2026-03-01 10:00,",
        "C,3,2026-03-01 10:00,",
    ]
    (tmp_path / "a.csv").write_text("\n".join(["StockCode,Quantity,InvoiceDate,CustomerID", *lines]))
    (tmp_path / "users.csv").write_text("User ID;Gender;Age\n17;F;\n")
    chicago = "ingest.timezone=America/Chicago"
    with pytest.raises(InputError, match="--event-type"):
        ingest(spark, options(), events=tmp_path / "a.csv")
    counts = ingest(
        spark, options(5, chicago), events=tmp_path / "a.csv", users=tmp_path / "users.csv", event_type="Purchase"
    )["events"].counts
    assert (counts["rows_kept"], counts["reasons"]) == (3, {"quantity_is_not_positive": 1})
    (rejected,) = stored(spark, options(), REJECTED_ROWS)
    assert rejected["raw_row"] == '{"event_time":"2026-03-01 10:00","user_id":"","item_id":"B","quantity":"-2"}'
    assert stored(spark, options(), USERS) == [{"user_id": "17", "attributes": [("gender", "f")]}]

    # The same events in another format and order, with one more, and at an older time.
    late, early = datetime(2026, 3, 2, 5, 30, tzinfo=UTC), datetime(2026, 3, 1, 16, tzinfo=UTC)
    again = {"item_id": list("CAAD"), "event_time": [early, late, late, day(1)], "user_id": [None, 17, 17, 9]}
    pq.write_table(pa.table(again | {"event_type": ["order"] * 3 + ["Add to cart"]}), tmp_path / "b.parquet")
    assert ingest(spark, options(4, chicago), events=tmp_path / "b.parquet")["events"].counts["added_or_changed"] == 1
    events = [
        (row["item_id"], row["event_type"], row["user_id"], row["day"].day) for row in stored(spark, options(), EVENTS)
    ]
    assert sorted(events, key=str) == [("A", "order", "17", 2)] * 2 + [("C", "order", None, 1), ("D", "cart", "9", 1)]


@pytest.mark.slow
def test_another_day_is_read_only_if_it_could_have_an_id_of_the_log(spark, options, tmp_path):
    def ingested(number, **more):
        log = write_csv(tmp_path / "log.csv", [{"time": day(number).isoformat(), "type": "click", "sku": "a", **more}])
        return ingest(spark, options(number, "ingest.max_rejected_share=1"), events=log)["events"].counts

    ingested(1, event_id="e1")
    assert ingested(2, event_id="e1")["reasons"] == {"conflicting_id": 1}
    for file in tmp_path.glob("warehouse/events/day=2026-03-01/*.parquet"):
        file.write_bytes(b"unreadable")
    assert ingested(3)["added_or_changed"] == 1
    with session_setting(spark, "spark.databricks.delta.stats.skipping", "true"):
        assert ingested(4, event_id="e2")["added_or_changed"] == 1
