"""What several parts need of a warehouse."""

import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from benchmarks.speed.timing import Bench, Figures, sidmill
from conf.loading import load_settings
from jobs.core.options import RunOptions
from jobs.core.session import start_spark


def ingested(bench: Bench, name: str, catalog: Path) -> Path:
    return bench.made(name, lambda path: sidmill("ingest", "--catalog", catalog, "--warehouse", path))


def saved(bench: Bench, name: str, rows: pd.DataFrame) -> Path:
    return bench.made(f"{name}.csv", lambda path: rows.to_csv(path, index=False))


def pricerunner_run(bench: Bench) -> list[object]:
    """The arguments of a `run` on PriceRunner that has been made once."""
    offers, queries = (bench.data / "pricerunner" / f"DERIVED_{name}.csv.gz" for name in ("offers", "queries"))
    command = ["run", "--catalog", offers, "--queries", queries, "--warehouse"]
    return [*command, bench.made("pricerunner-run", lambda path: sidmill(*command, path))]


def timed_job(module: str, name: str, warehouse: str, overrides: Sequence[str] = ()) -> Figures:
    """In a session that has started and done nothing else. Its workers still have to start, and load any model."""
    job, spark = getattr(import_module(module), name), start_spark()
    started = time.monotonic()
    counts = job(spark, RunOptions(warehouse, settings=load_settings(None, overrides))).counts
    return {"seconds": time.monotonic() - started} | {name: n for name, n in counts.items() if type(n) is int}


def table_files(warehouse: str | Path, name: str) -> list[str]:
    return DeltaTable(Path(warehouse, name)).file_uris()


def stored(warehouse: str | Path, name: str) -> pa.Table:
    return pa.concat_tables(pq.ParquetFile(file).read() for file in table_files(warehouse, name))
