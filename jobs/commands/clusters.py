"""The commands on same-product clusters."""

import shlex
from typing import Annotated

import typer

from jobs.commands.common import spark_for, table_command
from jobs.core.options import RunOptions
from sidmill.errors import InputError

app = typer.Typer()
DEFAULT_PAIRS = 100


@app.command("clusters")
@table_command
def clusters_command(
    options: RunOptions,
    given: Annotated[
        str | None, typer.Option(metavar="FILE", help="Your own clusters: item_id, cluster_id. Kept for later runs.")
    ] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="Pairs to obey and learn from: item_id_a, item_id_b, same.")
    ] = None,
    review: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the pairs most worth labelling, to answer for --labels.")
    ] = None,
    pairs: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=100_000, help="How many --review writes.", show_default=str(DEFAULT_PAIRS)
        ),
    ] = None,
) -> None:
    """Group the offers of each product."""
    from jobs.clusters import clusters
    from jobs.clusters.review import write_review
    from jobs.files.writer import writable_suffix

    if pairs is not None and review is None:
        raise InputError("--pairs says how many pairs to review. Add --review FILE.")
    if review is not None:
        writable_suffix(review)
    spark = spark_for(options)
    if counts := clusters(spark, options, given=given, labels=labels).counts:
        print(f"{counts['offers']:,} offers in {counts['clusters']:,} clusters")
    if review is not None:
        written = write_review(spark, options, review, pairs or DEFAULT_PAIRS)
        print(f"{written:,} pairs to review in {review}")
        if written:
            command = options.command(f"clusters --labels {shlex.quote(review)}")
            print(f"Put yes or no in the column `same`, then run: {command}")


@app.command("explain")
@table_command
def explain_command(
    options: RunOptions,
    item: Annotated[str, typer.Argument(help="An offer's item_id.")],
    other: Annotated[str | None, typer.Argument(help="A second offer to compare it with.")] = None,
) -> None:
    """Show why offers are, or are not, in one cluster."""
    from jobs.clusters.explain import explain

    print(explain(spark_for(options), options, item, other))
