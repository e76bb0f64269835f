"""The `ingest` job: from users' files to `items`, `query_labels`, `ads`, `events` and `users`."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime
from functools import cache, partial
from os import PathLike
from typing import Any

from pyspark.sql import SparkSession

from jobs.core.job import Counts, Job, Outcome
from jobs.core.options import RunOptions, in_utc
from jobs.core.run import Run
from jobs.core.warehouse import Warehouse
from jobs.files.locate import bytes_digest
from jobs.ingest.events import event_type_named
from jobs.ingest.inputs import Input, Opener
from jobs.ingest.interval import Interval
from jobs.ingest.preview import preview
from jobs.ingest.verdicts import DEFAULT_SOURCE, content_digest, gate_rejections
from schemas.inputs import ADS, EVENTS, ITEMS, QUERY_LABELS, REJECTED_ROWS, USERS
from schemas.table import Table
from sidmill.errors import InputError

Location = str | PathLike[str]


def ingest(
    spark: SparkSession,
    options: RunOptions,
    *,
    catalog: Location | None = None,
    changes: Location | None = None,
    queries: Location | None = None,
    ads: Location | None = None,
    events: Location | None = None,
    users: Location | None = None,
    event_type: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    source: str = DEFAULT_SOURCE,
    allow_deletions: bool = False,
    dry_run: bool = False,
) -> dict[str, Outcome]:
    """The outcome for each table. Every file is read before any is published, so a bad one changes nothing.

    A dry run writes nothing. Its outcomes are `skipped`, with the counts of `preview`.
    """
    if all(file is None for file in (catalog, changes, queries, ads, events, users)):
        raise InputError("Nothing to ingest. Give --catalog FILE, or --changes, --queries, --ads, --events or --users.")
    if events is None and (event_type is not None or since or until):
        raise InputError("--event-type, --since and --until describe a log. Give that with --events FILE.")
    if catalog is not None and changes is not None:
        raise InputError("Give --catalog for a full snapshot or --changes for changed rows, not both.")
    if not re.fullmatch(r"[\w.-]{1,100}", source):
        raise InputError(f"--source takes letters, digits, dots, dashes and underscores, not {source!r}.")
    since, until = since and in_utc(since), until and in_utc(until)
    if since and until and since >= until:
        raise InputError("--since must be before --until.")
    event_type = event_type and event_type_named(event_type, options.settings.ingest.event_names)

    with ExitStack() as held:
        warehouse = Warehouse(spark, options.warehouse)
        opener = Opener(warehouse, options.settings.ingest, source, held)
        offers, interval = changes if catalog is None else catalog, Interval(since, until) if since or until else None
        offered: list[tuple[Table, Location | None, Callable[..., Input], dict[str, Any]]] = [
            (ITEMS, offers, opener.catalog, {"is_snapshot": changes is None, "allow_deletions": allow_deletions}),
            (QUERY_LABELS, queries, opener.queries, {}),
            (ADS, ads, opener.ads, {"allow_deletions": allow_deletions}),
            (USERS, users, opener.users, {}),
            (EVENTS, events, opener.events, {"event_type": event_type, "interval": interval}),
        ]
        inputs = {table: partial(read, str(path), **mode) for table, path, read, mode in offered if path is not None}
        if dry_run:
            opened = [open_input() for open_input in inputs.values()]
            return {each.table.name: Outcome("skipped", preview(warehouse, options, each, source)) for each in opened}
        jobs = {table.name: _prepared(warehouse, options, table, read, source) for table, read in inputs.items()}
        return {name: job() for name, job in jobs.items()}


def _prepared(
    warehouse: Warehouse, options: RunOptions, table: Table, open_input: partial[Input], source: str
) -> Callable[[], Outcome]:
    """The input's job, with its rows read. Files whose bytes are those of the last run are not parsed."""
    job = Job(
        name="ingest",
        writes=[table],
        shares=[REJECTED_ROWS],
        sections=["ingest"],
        records_skips=True,
        only_moves_forward=table is not EVENTS,
    )
    scope, opened = f"{table.name}/{source}", cache(open_input)
    files = bytes_digest(warehouse.spark, *open_input.args)
    request = files and f"{files} {open_input.keywords}"
    parameters = job.parameters_if_fresh(warehouse, options, scope, request) if request else None
    if parameters is None:
        parameters = {"input": opened().path, "digest": content_digest(opened().rows), **opened().mode}

    def publish(run: Run) -> Counts:
        given = opened()
        judged = run.keep(given.judge(given.rows, run.read(table)))
        counts = gate_rejections(run, table, judged)
        return counts | given.publish(run, judged, path=given.path, source=source) | {"columns": given.columns}

    return partial(job.run, warehouse.spark, options, publish, scope=scope, parameters=parameters, request=request)
