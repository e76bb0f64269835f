"""The commands on same-product clusters."""

import typer

from jobs.commands.common import spark_for, table_command
from jobs.core.options import RunOptions

app = typer.Typer()


@app.command("clusters")
@table_command
def clusters_command(options: RunOptions) -> None:
    """Group the offers of each product."""
    from jobs.clusters import clusters

    if counts := clusters(spark_for(options), options).counts:
        print(f"{counts['offers']:,} offers in {counts['clusters']:,} clusters")
