import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from pyspark.sql import functions as F

from jobs.core.changes import Insert, Merge, Replace, commit
from jobs.core.frames import from_rows
from jobs.core.gate import validate
from jobs.core.job import Job
from jobs.core.options import RunOptions
from jobs.core.results import Result
from jobs.core.warehouse import Warehouse
from schemas.logs import QUALITY_RESULTS, RUNS
from schemas.table import Check, Column, Table, Unique
from sidmill.errors import GateError, InputError
from tests.services import delta_rows
from tests.support import files_under, put, stored

SEATS = Table(
    name="seats",
    description="",
    made_by="seat the guests",
    columns=[Column("room", "string", ""), Column("seat", "int", ""), Column("guest", "string", "", required=True)],
    key=["room", "seat"],
    checks=[Check("seat_is_positive", "seat > 0")],
    unique=[Unique("one_room_per_guest", ["guest"], where="guest <> 'nobody'", owner="room")],
)
NOTES = Table(name="notes", description="", made_by="", columns=[Column("note", "string", "")])


class Rows(Result):
    rows: int = 0


def run_as_job(spark, options, work, **declared):
    def counted(run) -> Rows:
        return Rows(rows=work(run) or 0)

    return Job(work=counted, name="seating", **{"writes": [NOTES, SEATS], **declared})(spark, options)


def seats(spark, *rows):
    return from_rows(spark, SEATS, [dict(zip(SEATS.column_names, row, strict=True)) for row in rows])


def seated(spark, options):
    return [tuple(row.values()) for row in stored(spark, options, SEATS)]


def publish(spark, options, *changes):
    return run_as_job(spark, options, lambda run: run.publish(*changes)[-1], always_runs=True)


def test_each_kind_of_change_touches_only_its_rows(spark, options):
    odd_room = "it's \\ here"

    def in_chunks(run):
        run.publish(Replace(SEATS, seats(spark, ("a", 1, "Al"), ("a", 2, "Bo"), (odd_room, 1, "Cy"))))
        run.publish(Insert(SEATS, seats(spark, ("a", 3, "Di"))))
        run.publish(Replace(SEATS, seats(spark, (odd_room, 2, "Cy")), {"room": odd_room}))
        run.publish(Merge(SEATS, seats(spark, ("a", 1, "Ed"), ("b", 1, "Bo")), seats(spark, ("a", 2, ""))))
        version = run.version(SEATS)
        run.publish(Merge(SEATS, seats(spark)))
        assert run.version(SEATS) == version

    run_as_job(spark, options(), in_chunks)
    assert seated(spark, options()) == [("a", 1, "Ed"), ("a", 3, "Di"), ("b", 1, "Bo"), (odd_room, 2, "Cy")]
    assert not list(Path(options().warehouse, "_scratch").iterdir())


@pytest.mark.parametrize(
    ("kind", "rows", "check"),
    [
        (Replace, [("a", 0, "Al")], "seat_is_positive"),
        (Replace, [], "has_rows"),
        (Merge, [("a", 5, None)], "has_guest"),
        (Merge, [("a", 5, "Bo"), ("a", 5, "Cy")], "key_is_unique"),
        (Insert, [("a", 1, "Bo")], "key_is_unique"),
        (Merge, [("b", 1, "Al")], "one_room_per_guest"),
    ],
)
def test_a_failed_gate_commits_no_table_and_is_recorded(spark, options, kind, rows, check):
    put(spark, options(), SEATS, [{"room": "a", "seat": 1, "guest": "Al"}])
    warehouse = Warehouse(spark, options().warehouse)
    before = warehouse.version(SEATS)
    with pytest.raises(GateError, match=f"seats failed the check {check}"):
        publish(
            spark,
            options(),
            Replace(NOTES, from_rows(spark, NOTES, [{"note": "fine"}])),
            kind(SEATS, seats(spark, *rows)),
        )

    assert (warehouse.version(SEATS), warehouse.version(NOTES)) == (before, None)
    (failed,) = [row for row in stored(spark, options(), QUALITY_RESULTS) if not row["passed"]]
    assert (failed["check_name"], failed["rows_failed"], len(failed["examples"])) == (check, len(rows), len(rows))
    assert [run["status"] for run in stored(spark, options(), RUNS)] == ["refused"]


def test_tolerance_and_severity_decide_what_refuses(spark):
    checks = [
        Check("within", "id >= 5", tolerance=0.05),
        Check("beyond", "id >= 6", tolerance=0.05),
        Check("mild", "id >= 50", severity="warning"),
    ]
    results = validate("t", spark.range(100), checks, may_be_empty=False)[1:]
    assert [(r.passed, r.refuses, r.rows_failed) for r in results] == [
        (True, False, 5),
        (False, True, 6),
        (False, False, 50),
    ]


def test_a_check_that_crashes_does_not_pass(spark):
    with pytest.raises(RuntimeError, match="could not be run"):
        validate("t", spark.range(3), [Check("crashes", "1 / (id - 1) > 0")], may_be_empty=False)


def test_the_rows_that_were_checked_are_the_rows_that_are_committed(spark, options):
    calls = spark.sparkContext.accumulator(0)

    def counted(batches):
        for batch in batches:
            calls.add(batch.num_rows)
            yield batch

    put(spark, options(), SEATS, [{"room": "a", "seat": 1, "guest": "Al"}])
    publish(spark, options(), Merge(SEATS, seats(spark, ("a", 1, "Bo"), ("a", 2, "Cy")).mapInArrow(counted, SEATS.ddl)))
    assert calls.value == 2


def test_a_job_runs_again_only_for_a_change_and_never_backwards(spark, options):
    def status(*arguments, **declared):
        def note_guests(run):
            # A commit after the job started is not seen.
            if arguments == (2,):
                put(spark, options(), SEATS, [{"room": "a", "seat": 1, "guest": "Bo"}])
            return run.publish(Replace(NOTES, run.read(SEATS).select(F.col("guest").alias("note"))))[0]

        return run_as_job(
            spark, options(*arguments), note_guests, reads=[SEATS], writes=[NOTES], settings=["sids"], **declared
        ).status

    with pytest.raises(InputError, match=r"no seats yet\. Run `seat the guests` first"):
        status(2)
    assert not Path(options().warehouse).exists()

    put(spark, options(), SEATS, [{"room": "a", "seat": 1, "guest": "Al"}])
    assert status(2) == "done"
    assert stored(spark, options(), NOTES) == [{"note": "Al"}]
    before = files_under(Path(options().warehouse, "notes"))
    assert status(1) == "outdated"
    assert files_under(Path(options().warehouse, "notes")) == before
    assert [status(3), status(4), status(4, "embed.batch_size=1"), status(4, "sids.max_growth=3")] == [
        "done",
        "skipped",
        "skipped",
        "done",
    ]
    last = max(stored(spark, options(), RUNS), key=lambda run: run["finished_at"])
    assert [json.loads(last[name]) for name in ("inputs", "outputs", "counts")] == [
        {"seats": 1},
        {"notes": 2},
        {"rows": 1},
    ]
    # Leaving out a setting is no change, but a new version of the job's logic is.
    assert [status(4), status(4, logic=2)] == ["skipped", "done"]


def test_a_run_that_died_after_its_commit_still_holds_time_forward(spark, options):
    def dies(run):
        run.publish(Replace(SEATS, seats(spark, ("a", 1, "Al"))))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_as_job(spark, options(5), dies)
    assert publish(spark, options(4), Replace(SEATS, seats(spark, ("a", 1, "Bo")))).status == "outdated"


def test_a_skip_after_a_failure_is_recorded_once(spark, options):
    run_as_job(spark, options(), lambda _: 0)
    with pytest.raises(ZeroDivisionError):
        run_as_job(spark, options(), lambda _: 1 / 0, always_runs=True)
    for _ in range(2):
        assert run_as_job(spark, options(), lambda _: 0).status == "skipped"
    runs = sorted(stored(spark, options(), RUNS), key=lambda run: run["finished_at"])
    assert [run["status"] for run in runs] == ["done", "failed", "skipped"]


def test_two_writers_take_turns(spark, options):
    def take_next_seat(run):
        run.publish(Insert(SEATS, seats(spark, ("a", run.read(SEATS).count() + 1, "nobody"))))

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda _: run_as_job(spark, options(), take_next_seat, always_runs=True), range(2)))
    assert seated(spark, options()) == [("a", 1, "nobody"), ("a", 2, "nobody")]
    assert len(stored(spark, options(), RUNS)) == 2


def test_versions_are_found_past_a_checkpoint(spark, options):
    put(spark, options(), NOTES, [{"note": "first"}])
    spark.sql(f"ALTER TABLE delta.`{options().warehouse}/notes` SET TBLPROPERTIES (delta.checkpointInterval = 2)")
    for note in ("second", "third"):
        put(spark, options(), NOTES, [{"note": note}])
    log = Path(options().warehouse, "notes", "_delta_log")
    assert (log / "_last_checkpoint").exists()
    (log / f"{0:020d}.json").unlink()
    assert Warehouse(spark, options().warehouse).version(NOTES).number == 3
    (log / "_last_checkpoint").write_text('{"vers')
    assert Warehouse(spark, options().warehouse).version(NOTES).number == 3


@pytest.mark.parametrize(("backfill", "old_value"), [("NULL", None), ("lower(guest)", "al")])
def test_a_new_column_is_read_at_once_and_stored_by_the_first_write(spark, options, monkeypatch, backfill, old_value):
    put(spark, options(), SEATS, [{"room": "a", "seat": 1, "guest": "Al"}])
    wider = replace(SEATS, columns=[*SEATS.columns, Column("nickname", "string", "", backfill=backfill)])
    before = files_under(options().warehouse)
    assert [row["nickname"] for row in stored(spark, options(), wider)] == [old_value]
    assert files_under(options().warehouse) == before

    change = Merge(wider, from_rows(spark, wider, [{"room": "a", "seat": 2, "guest": "Bo", "nickname": "b"}]))
    warehouse = Warehouse(spark, options().warehouse)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("jobs.core.changes._merge", lambda *_: 1 / 0)
        commit(warehouse, change, "")
    assert [row["nickname"] for row in stored(spark, options(), wider)] == [old_value]
    commit(warehouse, change, "")
    assert sorted(delta_rows(options().warehouse, "seats"), key=lambda row: row["seat"]) == [
        {"room": "a", "seat": 1, "guest": "Al", "nickname": old_value},
        {"room": "a", "seat": 2, "guest": "Bo", "nickname": "b"},
    ]


def test_a_warehouse_from_a_newer_release_is_refused(spark, tmp_path):
    (tmp_path / "_sidmill.json").write_text('{"format_version": 99}')
    before = files_under(tmp_path)
    with pytest.raises(InputError, match="newer release"):
        run_as_job(spark, RunOptions(tmp_path), lambda _: 0)
    assert files_under(tmp_path) == before
