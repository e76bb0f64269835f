"""The `ingest` job: from users' files to `items`, `query_labels`, `ads`, `events` and `users`."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from os import PathLike

from pyspark.sql import DataFrame, SparkSession

from jobs.core.files import Files
from jobs.core.job import Counts, Job, Outcome
from jobs.core.options import RunOptions
from jobs.core.progress import log
from jobs.files.fields import Part, mapped_parts
from jobs.files.reader import read_rows
from jobs.ingest.ads import USUAL_NAMES as AD_NAMES
from jobs.ingest.ads import publish_ads
from jobs.ingest.catalog import publish_catalog
from jobs.ingest.events import event_parts, event_type_named, publish_events
from jobs.ingest.prices import with_amounts
from jobs.ingest.queries import publish_queries
from jobs.ingest.times import with_times
from jobs.ingest.users import publish_users, user_parts
from jobs.ingest.verdicts import DEFAULT_SOURCE, content_digest
from schemas.inputs import ADS, EVENTS, ITEMS, QUERY_LABELS, REJECTED_ROWS, USERS
from schemas.table import Table
from sidmill.errors import InputError
from udfs.text_rows import shown_path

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
    source: str = DEFAULT_SOURCE,
    allow_deletions: bool = False,
) -> dict[str, Outcome]:
    """The outcome for each table. Every file is read before any is published, so a bad one changes nothing."""
    if all(file is None for file in (catalog, changes, queries, ads, events, users)):
        raise InputError("Nothing to ingest. Give --catalog FILE, or --changes, --queries, --ads, --events or --users.")
    if event_type is not None and events is None:
        raise InputError("--event-type describes a log. Give that with --events FILE.")
    if catalog is not None and changes is not None:
        raise InputError("Give --catalog for a full snapshot or --changes for changed rows, not both.")
    if not re.fullmatch(r"[\w.-]{1,100}", source):
        raise InputError(f"--source takes letters, digits, dots, dashes and underscores, not {source!r}.")
    settings = options.settings.ingest
    event_type = event_type and event_type_named(event_type, settings.event_names)

    with ExitStack() as open_files:

        def read(path: Location, parts: list[Part]) -> DataFrame:
            log.info("ingest: reading %s", shown_path(str(path)))
            return open_files.enter_context(read_rows(spark, str(path), parts, settings.encoding))

        def publish(
            table: Table, path: Location, rows: DataFrame, work: Callable[..., Counts], **mode: bool | str | None
        ) -> Outcome:
            job = Job(
                name="ingest",
                writes=[table],
                shares=[REJECTED_ROWS],
                sections=["ingest"],
                records_skips=True,
                only_moves_forward=table is not EVENTS,
            )
            full_path = shown_path(Files(spark).qualified(str(path)))
            return job.run(
                spark,
                options,
                partial(work, rows=rows, path=full_path, source=source, **mode),
                scope=f"{table.name}/{source}",
                parameters={"input": full_path, "digest": content_digest(rows), **mode},
            )

        steps = {}
        if (offers := changes if catalog is None else catalog) is not None:
            is_snapshot = changes is None
            required = ["item_id", "title"] if is_snapshot else ["item_id"]
            parts = mapped_parts(settings.catalog, "ingest.catalog", required, is_partial=not is_snapshot)
            priced = with_amounts(read(offers, parts), settings.decimal_mark)
            mode = {"is_snapshot": is_snapshot, "allow_deletions": allow_deletions}
            steps[ITEMS.name] = partial(publish, ITEMS, offers, priced, publish_catalog, **mode)
        if queries is not None:
            labels = read(queries, mapped_parts(settings.queries, "ingest.queries", ["query", "item_id"]))
            steps[QUERY_LABELS.name] = partial(publish, QUERY_LABELS, queries, labels, publish_queries)
        if ads is not None:
            parts = mapped_parts(
                settings.ads, "ingest.ads", ["ad_id", "title"], usual_names=AD_NAMES, as_pairs=["targeting"]
            )
            rows = with_times(
                with_amounts(read(ads, parts), settings.decimal_mark, "bid"), ["starts_at", "ends_at"], settings
            )
            steps[ADS.name] = partial(publish, ADS, ads, rows, publish_ads, allow_deletions=allow_deletions)
        if users is not None:
            steps[USERS.name] = partial(publish, USERS, users, read(users, user_parts(settings.users)), publish_users)
        if events is not None:
            rows = with_amounts(read(events, event_parts(settings.events, event_type)), settings.decimal_mark, "spend")
            rows = with_times(rows, ["event_time", "request_time"], settings)
            steps[EVENTS.name] = partial(publish, EVENTS, events, rows, publish_events, event_type=event_type)
        return {name: step() for name, step in steps.items()}
