"""Builds OnePiece's tables from a skewed, simulated log, and reports time, memory and the slowest tasks.

    python -m benchmarks.onepiece_scale --work onepiece-scale

One query has a fifth of the events, and one user has a hundredth. The log is written straight to `events`.
"""

import argparse
import json
import threading
import time
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import psutil
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from jobs.core.changes import Replace, commit
from jobs.core.frames import spark_schema
from jobs.core.options import RunOptions
from jobs.core.session import start_spark
from jobs.core.warehouse import Warehouse
from jobs.ingest.times import utc_day
from jobs.training_tables import training_tables
from schemas.inputs import EVENTS

START, DAYS = datetime(2026, 3, 1, tzinfo=UTC), 30
# Each request has these events, by their position in it.
FUNNEL = ["impression"] * 12 + ["candidate"] * 4 + ["click", "click", "cart", "order"]


def skewed_log(spark: SparkSession, events: int) -> DataFrame:
    request, slot = F.floor(F.col("id") / len(FUNNEL)), (F.col("id") % len(FUNNEL)).cast("int")
    requests = events // len(FUNNEL)

    def drawn(salt: str, among: int, *more: Column) -> Column:
        return F.pmod(F.xxhash64(F.lit(salt), request, *more), F.lit(among))

    query = F.when(request % 5 == 0, 0).otherwise(1 + drawn("query", requests // 25))
    shown = F.when(slot < 16, slot).otherwise((slot == 16).cast("int"))
    is_order = slot == len(FUNNEL) - 1
    time = F.timestamp_seconds(
        int(START.timestamp()) + F.floor(request * (DAYS * 86_400 / requests)) + 30 * F.greatest(slot - 15, F.lit(0))
    )
    columns = {
        "event_id": F.col("id"),
        "event_time": time,
        "event_type": F.get(F.lit(FUNNEL), slot),
        "user_id": F.when(request % 100 == 1, "robot").otherwise(drawn("user", requests // 10).cast("string")),
        "request_id": F.when(~is_order, request),
        "query": F.when(~is_order, F.concat(F.lit("query "), query)),
        "item_id": F.pmod(
            F.xxhash64(query, drawn("item", F.when(query == 0, 5_000).otherwise(40), shown)), F.lit(1_000_000)
        ),
        "day": utc_day(time),
    }
    fields = spark_schema(EVENTS).fields
    return spark.range(events, numPartitions=8).select(
        *(columns.get(f.name, F.lit(None)).cast(f.dataType).alias(f.name) for f in fields)
    )


def slowest_stages(event_logs: Path) -> list[tuple[float, float, int]]:
    """Return (longest task's seconds, median task's seconds, tasks) for the six stages with the longest tasks."""
    seconds = defaultdict(list)
    for log in event_logs.rglob("events_*"):
        for event in (json.loads(line) for line in log.open() if '"SparkListenerTaskEnd"' in line[:50]):
            seconds[event["Stage ID"]].append(
                (event["Task Info"]["Finish Time"] - event["Task Info"]["Launch Time"]) / 1_000
            )
    return sorted(((max(tasks), median(tasks), len(tasks)) for tasks in seconds.values()), reverse=True)[:6]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, required=True, help="a new folder")
    parser.add_argument("--events", type=int, default=10_000_000)
    arguments = parser.parse_args()
    (event_logs := arguments.work.absolute() / "spark-events").mkdir(parents=True)
    logging = {"eventLog.enabled": "true", "eventLog.dir": event_logs.as_uri(), "eventLog.compress": "false"}
    spark = start_spark({"driver.memory": "4g", "sql.shuffle.partitions": "32", **logging})
    options = RunOptions(arguments.work / "warehouse", START + timedelta(DAYS + 3))
    commit(Warehouse(spark, options.warehouse), Replace(EVENTS, skewed_log(spark, arguments.events)), "")

    peak = 0

    def watch_memory() -> None:
        nonlocal peak
        while True:
            with suppress(psutil.Error):
                processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in processes))
            time.sleep(1)

    threading.Thread(target=watch_memory, daemon=True).start()
    started = time.monotonic()
    counts = training_tables(spark, options).counts
    print(f"{counts}\n{time.monotonic() - started:.0f} s, {peak / 2**30:.1f} GiB at the peak (sum of RSS)")
    spark.stop()
    for longest, usual, tasks in slowest_stages(event_logs):
        print(f"longest task {longest:.1f} s, median {usual:.1f} s, of {tasks}")


if __name__ == "__main__":
    main()
