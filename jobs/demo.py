"""The `demo` command: `run`, on a simulated marketplace."""

from pyspark.sql import SparkSession

from jobs.core.job import Outcome
from jobs.core.options import RunOptions
from jobs.core.warehouse import Warehouse
from jobs.pipeline import run
from schemas.inputs import ITEMS
from sidmill.errors import InputError
from sidmill.simulator import simulate

INPUT_FOLDER = "simulated"


def demo(spark: SparkSession, options: RunOptions, *, products: int, seed: int) -> dict[str, Outcome]:
    """The simulated files stay in the warehouse's folder, as examples of what `run` reads."""
    warehouse = Warehouse(spark, options.warehouse)
    folder = warehouse.path(INPUT_FOLDER)
    if warehouse.version(ITEMS) and not warehouse.files.exists(folder):
        raise InputError(f"{options.warehouse} holds a real catalog. Give the demo another --warehouse.")
    for name, content in simulate(products, seed).to_files().items():
        warehouse.files.write(f"{folder}/{name}", content)
    return run(spark, options, catalog=f"{folder}/catalog.csv", queries=f"{folder}/queries.csv", allow_deletions=True)
