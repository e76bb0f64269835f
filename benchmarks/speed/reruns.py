"""`run` after a small change, and after none. Whole commands are timed, with Spark's start and the report."""

import json
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.clusters_data import read_barcodes
from benchmarks.speed.floor import read_one_table
from benchmarks.speed.timing import Bench, Figures, call, show, sidmill, took
from benchmarks.speed.warehouses import pricerunner_run, saved, stored

ITEMS = 100_000


def measure(bench: Bench) -> None:
    barcodes = read_barcodes(bench.data)[["item_id", "title", "brand"]]
    items = barcodes.sample(ITEMS, random_state=0, ignore_index=True)
    (first_of_three, next_of_three), (first, later) = (_two_runs(bench, items[:size], barcodes) for size in (3, ITEMS))
    net = (later["seconds"] - next_of_three["seconds"]) / (first["seconds"] - first_of_three["seconds"])
    method = f"{took(later)} against {took(first)}"
    show("run after a 1% change, share of the first run", later["seconds"] / first["seconds"], method, at_most=0.1)
    method = f"less {took(next_of_three)} and {took(first_of_three)} for the same two runs on three items"
    show("The same without fixed costs", net, method, at_most=0.1)
    method = f"{later['pairs_scored']:,.0f} against {first['pairs_scored']:,.0f}"
    show("clusters after it, share of the pairs", later["pairs_scored"] / first["pairs_scored"], method, at_most=0.1)

    command = pricerunner_run(bench)
    idle = bench.medians("run-idle", partial(sidmill, *command))
    floor = bench.medians("read-one-table", partial(call, read_one_table, Path(str(command[-1]), "items")))
    method = f"{took(idle)} against {took(floor)}"
    show(
        "run with nothing changed, times Spark's start and a read",
        idle["seconds"] / floor["seconds"],
        method,
        at_most=2,
    )


def _two_runs(bench: Bench, items: pd.DataFrame, barcodes: pd.DataFrame) -> tuple[Figures, Figures]:
    """The first, and one in which every hundredth item has given way to a new one with a title of its own."""
    size, stays = len(items), items.index % 100 > 0
    others = barcodes.query("item_id not in @items.item_id")
    changed = pd.concat([items[stays], others.sample((~stays).sum(), random_state=0)])
    before, after = saved(bench, f"before-{size}", items), saved(bench, f"after-{size}", changed)

    def run(catalog: Path, warehouse: Path) -> Figures:
        figures = sidmill("run", "--catalog", catalog, "--warehouse", warehouse, "--allow-deletions")
        runs = {row["job"]: row for row in stored(warehouse, "runs").sort_by("finished_at").to_pylist()}
        figures |= {f"{job}_seconds": row["seconds"] for job, row in runs.items()}
        return figures | {"pairs_scored": json.loads(runs["clusters"]["counts"])["pairs_scored"]}

    first = bench.medians(f"run-first-{size}", lambda: run(before, bench.fresh(f"run-{size}")))
    later = bench.medians(f"run-next-{size}", lambda: run(after, bench.fresh("rerun", bench.work / f"run-{size}")))
    return first, later
