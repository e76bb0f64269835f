"""The commands that lead from ads to the hourly index."""

import json
from typing import Annotated

import typer

from jobs.commands.common import JsonFlag, spark_for, table_command
from jobs.commands.summary import print_summary
from jobs.core.options import RunOptions
from schemas.ad_index import INTENT_VOCABULARY

app = typer.Typer()


@app.command("intents")
@table_command
def intents_command(
    options: RunOptions,
    from_file: Annotated[
        str | None,
        typer.Option("--from", metavar="FILE", help="Your own list: a table with `intent`, or .txt with one a line."),
    ] = None,
    keep_own: Annotated[
        bool, typer.Option("--keep-own", help="Do nothing if the vocabulary is your own list.")
    ] = False,
) -> None:
    """Make the vocabulary of intents under which ads are filed."""
    from jobs.ads.intents import has_own_list, intents
    from jobs.core.warehouse import Warehouse

    spark = spark_for(options)
    if keep_own and has_own_list(Warehouse(spark, options.warehouse)):
        print("The vocabulary is your own list, and stays.")
    else:
        print_summary({"intents": intents(spark, options, from_file=from_file)})


@app.command("ad-index")
@table_command
def ad_index_command(
    options: RunOptions,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what the hour would cost, and write nothing.")
    ] = False,
    relabel_all: Annotated[
        bool, typer.Option("--relabel-all", help="Relabel every ad that was labelled under an older vocabulary.")
    ] = False,
    first_intents: Annotated[
        bool, typer.Option("--first-intents", help="Run `intents` first if there is no vocabulary yet.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Label new and changed ads, and publish the index for the hour of --at."""
    from jobs.ads.cost import hour_cost
    from jobs.ads.index import ad_index
    from jobs.ads.intents import intents
    from jobs.core.warehouse import Warehouse

    if dry_run:
        cost = hour_cost(spark_for(options), options, relabel_all=relabel_all)
        said = (
            "{ads_to_label:,} of {live_ads:,} live ads need labels. {model} would read {texts_to_label:,} texts: "
            "about {input_tokens:,} tokens in and {output_tokens:,} out. Nothing was written."
        )
        print(json.dumps(cost, indent=2) if as_json else said.format(**cost))
        return
    spark = spark_for(options)
    if first_intents and not Warehouse(spark, options.warehouse).version(INTENT_VOCABULARY):
        intents(spark, options)
    outcome = ad_index(spark, options, relabel_all=relabel_all)
    if as_json:
        print(json.dumps(outcome.counts, indent=2))
    else:
        print_summary({"ad-index": outcome})
