"""The `explain` command."""

from typing import Annotated

import typer

from jobs.commands.common import spark_for, table_command
from jobs.core.options import RunOptions

app = typer.Typer()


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
