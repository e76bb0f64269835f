"""The commands that only read tables."""

from typing import Annotated

import typer

from jobs.commands.common import spark_for, table_command
from jobs.core.options import RunOptions
from schemas import TABLES

app = typer.Typer()


@app.command("export")
@table_command
def export_command(
    options: RunOptions,
    table: Annotated[str, typer.Argument(help=f"One of {', '.join(TABLES)}.")],
    to: Annotated[str, typer.Option(metavar="PATH", help="A .csv, .jsonl or .parquet file.")],
) -> None:
    """Write a table's current rows to a file. With --at, SIDs and diagnostics are as of that time."""
    from jobs.export import export

    print(f"{export(spark_for(options), options, table, to):,} rows written to {to}")
