"""The `ingest` job: from users' files to `items` and `query_labels`."""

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
from jobs.ingest.catalog import publish_catalog
from jobs.ingest.prices import with_amounts
from jobs.ingest.queries import publish_queries
from jobs.ingest.verdicts import DEFAULT_SOURCE, content_digest
from schemas.inputs import ITEMS, QUERY_LABELS, REJECTED_ROWS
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
    source: str = DEFAULT_SOURCE,
    allow_deletions: bool = False,
) -> dict[str, Outcome]:
    """The outcome for each table. Every file is read before any is published, so a bad one changes nothing."""
    if catalog is None and changes is None and queries is None:
        raise InputError("Nothing to ingest. Give --catalog FILE, --changes FILE or --queries FILE.")
    if catalog is not None and changes is not None:
        raise InputError("Give --catalog for a full snapshot or --changes for changed rows, not both.")
    if not re.fullmatch(r"[\w.-]{1,100}", source):
        raise InputError(f"--source takes letters, digits, dots, dashes and underscores, not {source!r}.")
    settings = options.settings.ingest

    with ExitStack() as open_files:

        def read(path: Location, parts: list[Part]) -> DataFrame:
            log.info("ingest: reading %s", shown_path(str(path)))
            return open_files.enter_context(read_rows(spark, str(path), parts, settings.encoding))

        def publish(
            table: Table, path: Location, rows: DataFrame, work: Callable[..., Counts], **mode: bool
        ) -> Outcome:
            job = Job(name="ingest", writes=[table], shares=[REJECTED_ROWS], sections=["ingest"], records_skips=True)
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
        return {name: step() for name, step in steps.items()}
