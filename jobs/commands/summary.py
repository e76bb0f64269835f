"""What `run`, `demo` and `ingest` print once their jobs are done."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from jobs.commands.common import print_lines
from jobs.core.options import RunOptions
from jobs.core.results import Outcome
from schemas import TABLES
from schemas.ad_index import INT_ABS_INDEX
from schemas.semantic_ids import ITEM_SIDS
from sidmill.kinds import model_kinds

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from jobs.report import WrittenReport


def print_summary(outcomes: Mapping[str, Outcome]) -> None:
    print_lines(line for outcome in outcomes.values() for line in outcome.lines)


def print_report(written: "WrittenReport") -> None:
    print_lines([("Verdict", written.verdict), ("Report", written.page)])


def print_next_steps(spark: "SparkSession", options: RunOptions, outcomes: Mapping[str, Outcome]) -> None:
    from jobs.core.warehouse import Warehouse

    warehouse = Warehouse(spark, options.warehouse)
    shown = [table.name for table in (ITEM_SIDS, INT_ABS_INDEX) if warehouse.version(table)]
    if any(outcome.counts.get("rows_rejected") for outcome in outcomes.values()):
        shown.insert(0, "rejected_rows")
    commands = [options.command(f"export {table} --to {table}.csv") for table in shown]
    for name, kind in reversed(model_kinds().items()):
        if kind.search and warehouse.version(TABLES[kind.table]):
            commands.append(options.command(f"export {name} --to {name}-data"))
            commands.append(f"sidmill train {name} --data {name}-data --out {name}-model")
    if commands:
        print("\nNext:", *(f"  {command}" for command in commands), sep="\n", end="\n\n")
