"""The `demo` command: `run`, on a simulated marketplace."""

from pyspark.sql import SparkSession

from jobs.core.commands import recorded
from jobs.core.options import RunOptions
from jobs.core.results import Outcome
from jobs.core.warehouse import Warehouse
from jobs.ingest import INPUTS
from jobs.pipeline import run
from schemas.inputs import ADS, EVENTS, ITEMS, USERS
from sidmill.errors import InputError
from sidmill.simulator import simulate

INPUT_FOLDER = "simulated"
PRODUCTS_PER_AD = 10
MAX_SEARCHES = 20_000


@recorded
def demo(spark: SparkSession, options: RunOptions, *, products: int, seed: int) -> dict[str, Outcome]:
    """The simulated files stay in the warehouse's folder, as examples of what `run` reads."""
    warehouse = Warehouse(spark, options.warehouse)
    folder = warehouse.path(INPUT_FOLDER)
    if any(map(warehouse.version, (ITEMS, ADS, EVENTS, USERS))) and not warehouse.files.exists(folder):
        raise InputError(f"{options.warehouse} holds a real catalog or log. Give the demo another --warehouse.")
    today = options.at.replace(hour=0, minute=0, second=0, microsecond=0)
    market = simulate(
        products, seed, ads=products // PRODUCTS_PER_AD, searches=min(3 * products, MAX_SEARCHES), now=today
    )
    files = market.to_files()
    for name, content in files.items():
        warehouse.files.write(f"{folder}/{name}", content)
    inputs = {name: f"{folder}/{name}.csv" for name in INPUTS if f"{name}.csv" in files}
    return run(spark, options, **inputs, allow_deletions=True, accept_changes=True)
