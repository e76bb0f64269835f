"""The commands for looking after a warehouse."""

import json
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from conf.loading import typed_values
from jobs.commands.common import JsonFlag, print_lines, spark_for, table_command
from jobs.commands.summary import print_report
from jobs.core.options import RunOptions
from jobs.core.progress import duration

app = typer.Typer()


class Installed(StrEnum):
    SUBMIT = "submit"
    DAGS = "dags"
    JARS = "jars"


@app.command("status")
@table_command
def status_command(options: RunOptions, as_json: JsonFlag = False) -> None:
    """Show each table's rows, age and last gate, and which jobs are stale."""
    from jobs.status import status

    found = status(partial(spark_for, options), options)
    if as_json:
        print(json.dumps(found, indent=2))
        return
    print(f"{'Table':<26}{'Rows':>14}  {'Age':<9}Last gate")
    for row in found["tables"]:
        gate = " ".join([row["gate"] or "", ", ".join(row["failed_checks"])])
        print(f"{row['table']:<26}{row['rows']:>14,}  {duration(row['age_seconds']):<9}{gate}".rstrip())
    print(f"\n{'Job':<34}State")
    for row in found["jobs"]:
        reason = f": {row['reason'].splitlines()[0][:200]}" if row["reason"] else ""
        print(f"{row['job'] + ' ' + row['scope']:<33} {row['state']}{reason}")


@app.command("report")
@table_command
def report_command(
    options: RunOptions,
    to: Annotated[
        str | None, typer.Option(metavar="PATH", help="A folder, or a name in .html.", show_default="WAREHOUSE/report")
    ] = None,
) -> None:
    """Write one HTML page that says whether to trust the tables, and its figures as JSON."""
    from jobs.report import report

    print_report(report(spark_for(options), options, to))


@app.command("settings")
@table_command
def settings_command(
    options: RunOptions,
    context: typer.Context,
    reset: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Forget a stored setting or section. May be repeated.")
    ] = None,
    source: Annotated[str | None, typer.Option(metavar="NAME", help="With --reset: only for this source.")] = None,
    show_all: Annotated[bool, typer.Option("--all", help="Also list the settings that have their defaults.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show the settings in force for the warehouse, and where each came from."""
    from jobs.core.memory import shown_value
    from jobs.settings import reset_settings, settings

    if reset:
        reset_settings(spark_for(options), options, reset, source)
    rows = settings(partial(spark_for, options), options, typed_values(None, context.params["overrides"] or []))
    if as_json:
        print(json.dumps({"settings": rows}, indent=2, ensure_ascii=False))
        return
    for row in rows:
        if show_all or (row["origin"] != "default" and row["value"] is not None):
            origin = f"{row['origin']} for {row['scope']}" if row["scope"] else row["origin"]
            print(f"{row['name']:<34} {shown_value(row['value']):<24} {origin}")
    if not show_all:
        print("Every other setting has its default. --all lists them.")


@app.command("history")
@table_command
def history_command(
    options: RunOptions,
    limit: Annotated[int, typer.Option(min=1, help="How many commands to show.")] = 20,
    as_json: JsonFlag = False,
) -> None:
    """List the commands that changed the warehouse, newest first."""
    from jobs.undo import history

    rows = history(partial(spark_for, options), options, limit)
    if as_json:
        print(json.dumps({"commands": rows}, indent=2, ensure_ascii=False))
        return
    for row in rows:
        print(f"{row['number']:>5}  {row['at'][:19]}  {row['state']:<8} {row['command']}")
        print(f"{'':<37}{', '.join(row['tables']) or 'only settings'}")
    if not rows:
        print("No command is on record.")


@app.command("undo")
@table_command
def undo_command(
    options: RunOptions,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change, and write nothing.")] = False,
) -> None:
    """Take back the newest command that changed the warehouse. Run it again for the one before."""
    from jobs.undo import undo

    print_lines(undo(spark_for(options), options, dry_run=dry_run).lines)


@app.command("unfreeze")
@table_command
def unfreeze_command(options: RunOptions) -> None:
    """Bring back a warehouse that a run with an --at in the future has frozen."""
    from jobs.unfreeze import unfreeze

    print_lines(unfreeze(spark_for(options), options).lines)


@app.command("paths")
def paths_command(
    what: Annotated[Installed, typer.Argument(help="spark-submit's script, the folder of DAGs, or a list for --jars.")],
    s3a: Annotated[bool, typer.Option("--s3a", help="With jars: add those for s3a://.")] = False,
) -> None:
    """Print where a deployment finds sidmill's files."""
    root = Path(__file__).parents[2]
    if what is Installed.JARS:
        from jobs.core.java import delta_jars, s3a_jars

        print(",".join(map(str, [*delta_jars(), *(s3a_jars() if s3a else ())])))
    else:
        print(root / ("jobs/submit.py" if what is Installed.SUBMIT else "airflow_dags"))
