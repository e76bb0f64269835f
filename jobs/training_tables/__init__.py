"""The `training-tables` command, which runs the job of each family of tables whose inputs the warehouse has."""

from pyspark.sql import SparkSession

from jobs.core.job import command
from jobs.core.options import RunOptions
from jobs.core.results import Outcome
from jobs.core.warehouse import Warehouse
from jobs.training_tables.ads import ad_tables
from jobs.training_tables.onepiece import onepiece_tables
from jobs.training_tables.semantic_ids import sid_tables


@command
def training_tables(spark: SparkSession, options: RunOptions) -> Outcome:
    """Build every training table whose inputs the warehouse has."""
    warehouse = Warehouse(spark, options.warehouse)
    ready = [family for family in (sid_tables, ad_tables, onepiece_tables) if family.is_ready(warehouse, options)]
    # With no inputs at all, the first family says what to run.
    outcomes = [family(spark, options) for family in ready or [sid_tables]]
    return Outcome(
        min((outcome.status for outcome in outcomes), key=["done", "skipped", "outdated"].index),
        {name: count for outcome in outcomes for name, count in outcome.counts.items()},
        [line for outcome in outcomes for line in outcome.lines],
    )
