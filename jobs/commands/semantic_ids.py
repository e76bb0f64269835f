"""The commands that lead from items to SIDs and training tables."""

import json
from typing import Annotated

import typer

from jobs.commands.common import JsonFlag, spark_for, table_command
from jobs.commands.summary import print_summary
from jobs.core.options import RunOptions

app = typer.Typer()


@app.command("embed")
@table_command
def embed_command(options: RunOptions) -> None:
    """Embed the item texts that have no vector yet."""
    from jobs.embed import embed

    print_summary({"embed": embed(spark_for(options), options)})


@app.command("tokenizer")
@table_command
def tokenizer_command(
    options: RunOptions,
    retrain: Annotated[bool, typer.Option("--retrain", help="Train a candidate beside the active tokenizer.")] = False,
    from_folder: Annotated[
        str | None, typer.Option("--from", metavar="DIR", help="Register the folder of `sidmill train tokenizer`.")
    ] = None,
    promote: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Make this version, or `newest`, the active one.")
    ] = None,
) -> None:
    """Train a tokenizer if there is none, or none of the kind that the settings name."""
    from jobs.tokenizer import tokenizer

    print_summary(
        {"tokenizer": tokenizer(spark_for(options), options, retrain=retrain, from_folder=from_folder, promote=promote)}
    )


@app.command("sids")
@table_command
def sids_command(options: RunOptions) -> None:
    """Give SIDs to new items, and retire those of deleted ones."""
    from jobs.sids import sids

    print_summary({"sids": sids(spark_for(options), options)})


@app.command("diagnostics")
@table_command
def diagnostics_command(
    options: RunOptions,
    as_json: JsonFlag = False,
) -> None:
    """Measure ALSP, collisions and codeword use."""
    from jobs.diagnostics import diagnostics

    outcome = diagnostics(spark_for(options), options)
    if as_json:
        print(json.dumps(outcome.counts, indent=2))
    else:
        print_summary({"diagnostics": outcome})


@app.command("training-tables")
@table_command
def training_tables_command(options: RunOptions) -> None:
    """Build every training table whose inputs the warehouse has."""
    from jobs.training_tables import training_tables

    print_summary({"training-tables": training_tables(spark_for(options), options)})
