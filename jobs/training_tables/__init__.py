"""The `training-tables` job: each family of tables whose inputs the warehouse has."""

from pyspark.sql import SparkSession

from jobs.core.job import Outcome
from jobs.core.options import RunOptions
from jobs.core.warehouse import Warehouse
from jobs.training_tables.ads import ad_tables
from jobs.training_tables.labels import log_horizon
from jobs.training_tables.onepiece import onepiece_tables
from jobs.training_tables.semantic_ids import sid_tables
from schemas.ad_index import AD_INDEX_HOURS
from schemas.inputs import EVENTS
from schemas.semantic_ids import ITEM_SIDS

FAMILIES = {ITEM_SIDS: sid_tables, AD_INDEX_HOURS: ad_tables, EVENTS: onepiece_tables}


def training_tables(spark: SparkSession, options: RunOptions) -> Outcome:
    """The families' counts together. It is `done` if any of them was."""
    warehouse = Warehouse(spark, options.warehouse)
    # With no inputs at all, the first family says what to run.
    builders = [build for table, build in FAMILIES.items() if warehouse.version(table)] or [sid_tables]
    horizon = log_horizon(warehouse, options.at)
    outcomes = [build(spark, options, horizon) for build in builders]
    status = min((outcome.status for outcome in outcomes), key=["done", "skipped", "outdated"].index)
    return Outcome(status, {name: count for outcome in outcomes for name, count in outcome.counts.items()})
