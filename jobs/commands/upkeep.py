"""The commands for running a warehouse: `status`, `settings`, `report` and `paths`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from conf.loading import typed_values
from jobs.commands.common import JsonFlag, spark_for, table_command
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

    found = status(spark_for(options), options)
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

    spark = spark_for(options)
    if reset:
        reset_settings(spark, options, reset, source)
    rows = settings(spark, options, typed_values(None, context.params["overrides"] or []))
    if as_json:
        print(json.dumps({"settings": rows}, indent=2, ensure_ascii=False))
        return
    for row in rows:
        if show_all or (row["origin"] != "default" and row["value"] is not None):
            origin = f"{row['origin']} for {row['scope']}" if row["scope"] else row["origin"]
            print(f"{row['name']:<34} {shown_value(row['value']):<24} {origin}")
    if not show_all:
        print("Every other setting has its default. --all lists them.")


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
