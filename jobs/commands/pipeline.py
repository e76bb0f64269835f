"""The commands that take users' files: `demo`, `run` and `ingest`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import typer

from jobs.commands.common import spark_for, table_command
from jobs.commands.summary import print_next_steps, print_summary
from jobs.core.options import RunOptions

app = typer.Typer()


def _file_option(description: str) -> Any:
    return typer.Option(metavar="FILE", help=description)


@app.command("demo")
@partial(table_command, warehouse="demo-warehouse")
def demo_command(
    options: RunOptions,
    products: Annotated[int, typer.Option(min=1, max=100_000, help="How many products to simulate.")] = 400,
    seed: Annotated[int, typer.Option(help="Picks the marketplace.")] = 0,
) -> None:
    """Run the whole suite on a simulated marketplace."""
    from jobs.core.session import TINY_DATA, start_spark
    from jobs.demo import demo

    outcomes = demo(start_spark(TINY_DATA | options.settings.spark), options, products=products, seed=seed)
    print("On simulated data:")
    print_summary(outcomes)
    print_next_steps(options, outcomes)


def _with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """`run` and `ingest` take the same options."""

    def with_files(
        options: RunOptions,
        catalog: Annotated[
            str | None, _file_option("A full snapshot of the source's offers: a file, folder or glob.")
        ] = None,
        changes: Annotated[str | None, _file_option("Changed offers only, with an optional `deleted` column.")] = None,
        queries: Annotated[str | None, _file_option("Rows of query, item_id and, optionally, relevance.")] = None,
        ads: Annotated[str | None, _file_option("A full snapshot of the ads, with ad_id and title.")] = None,
        events: Annotated[str | None, _file_option("A search log. Its events are added to those before.")] = None,
        users: Annotated[str | None, _file_option("user_id, and each user's attributes.")] = None,
        event_type: Annotated[
            str | None, typer.Option(metavar="TYPE", help="For a log with no such column: click or order, say.")
        ] = None,
        source: Annotated[
            str, typer.Option(metavar="NAME", help="Keeps this shop's ids and deletions apart.")
        ] = "default",
        allow_deletions: Annotated[
            bool,
            typer.Option(
                "--allow-deletions", help="Accept a snapshot that deletes an unusual share of the items or ads."
            ),
        ] = False,
    ) -> None:
        command(
            options,
            catalog=catalog,
            changes=changes,
            queries=queries,
            ads=ads,
            events=events,
            users=users,
            event_type=event_type,
            source=source,
            allow_deletions=allow_deletions,
        )

    with_files.__doc__ = command.__doc__
    return with_files


@app.command("run")
@table_command
@_with_file_options
def run_command(options: RunOptions, **files: Any) -> None:
    """Ingest the files that are given, then run every job that has its inputs."""
    from jobs.pipeline import run

    outcomes = run(spark_for(options), options, **files)
    print_summary(outcomes)
    print_next_steps(options, outcomes)


@app.command("ingest")
@table_command
@_with_file_options
def ingest_command(options: RunOptions, **files: Any) -> None:
    """Read CSV, TSV, JSON Lines, Parquet or Delta into the warehouse."""
    from jobs.ingest import ingest

    print_summary(ingest(spark_for(options), options, **files))
