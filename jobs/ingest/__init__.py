"""The `ingest` job: from users' files to `items`, `query_labels`, `ads`, `events` and `users`."""

import re
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from os import PathLike

from pyspark.sql import SparkSession

from jobs.core.job import Counts, Job, Outcome
from jobs.core.options import RunOptions, in_utc
from jobs.core.run import Run
from jobs.core.warehouse import Warehouse
from jobs.ingest.events import event_type_named
from jobs.ingest.inputs import Input, Opener
from jobs.ingest.interval import Interval
from jobs.ingest.preview import preview
from jobs.ingest.verdicts import DEFAULT_SOURCE, content_digest, gate_rejections
from schemas.inputs import EVENTS, REJECTED_ROWS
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
        opener, inputs = Opener(warehouse, options.settings.ingest, source, held), []
        if (offers := changes if catalog is None else catalog) is not None:
            inputs.append(opener.catalog(str(offers), is_snapshot=changes is None, allow_deletions=allow_deletions))
        if queries is not None:
            inputs.append(opener.queries(str(queries)))
        if ads is not None:
            inputs.append(opener.ads(str(ads), allow_deletions=allow_deletions))
        if users is not None:
            inputs.append(opener.users(str(users)))
        if events is not None:
            inputs.append(opener.events(str(events), event_type, Interval(since, until) if since or until else None))
        if dry_run:
            return {each.table.name: Outcome("skipped", preview(warehouse, options, each, source)) for each in inputs}
        return {each.table.name: _run(spark, options, each, source) for each in inputs}


def _run(spark: SparkSession, options: RunOptions, given: Input, source: str) -> Outcome:
    job = Job(
        name="ingest",
        writes=[given.table],
        shares=[REJECTED_ROWS],
        sections=["ingest"],
        records_skips=True,
        only_moves_forward=given.table is not EVENTS,
    )
    return job.run(
        spark,
        options,
        partial(_publish, given=given, source=source),
        scope=f"{given.table.name}/{source}",
        parameters={"input": given.path, "digest": content_digest(given.rows), **given.mode},
    )


def _publish(run: Run, given: Input, source: str) -> Counts:
    judged = run.keep(given.judge(given.rows, run.read(given.table)))
    counts = gate_rejections(run, given.table, judged)
    return counts | given.publish(run, judged, path=given.path, source=source) | {"columns": given.columns}
