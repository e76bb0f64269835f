"""The commands for running a warehouse: `status`, `report`, `maintain` and `paths`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from jobs.commands.common import JsonFlag, spark_for, table_command
from jobs.commands.summary import print_report, print_status, print_summary
from jobs.core.options import RunOptions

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
    else:
        print_status(found)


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


@app.command("maintain")
@table_command
def maintain_command(options: RunOptions) -> None:
    """Remove old hours, unused caches and retired tokenizers, then compact and vacuum every table."""
    from jobs.maintain import maintain

    print_summary({"maintain": maintain(spark_for(options), options)})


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
