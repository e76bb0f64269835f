"""`sids` and `diagnostics` on 20 million simulated items with a 6 GB heap, and the trie of their SIDs."""

import json
from datetime import timedelta
from functools import partial
from pathlib import Path

from benchmarks.speed.simulated import START, add_items
from benchmarks.speed.timing import Bench, Figures, call, show, sidmill, took
from benchmarks.speed.trie import build_trie
from benchmarks.speed.warehouses import stored, table_files

SMALL, LARGE = 2_000_000, 20_000_000


def measure(bench: Bench) -> None:
    three, small, large = (
        bench.medians(f"sids-{size}", partial(_first_run, bench, size)) for size in (3, SMALL, LARGE)
    )
    growth = (large["seconds"] - three["seconds"]) / (small["seconds"] - three["seconds"])
    method = (
        f"{took(large)} against {took(small)}, each less {took(three)} on three items; sids took "
        f"{large['sids_seconds']:.0f} s of it, and the largest bucket has {large['largest_bucket']:,.0f} items"
    )
    show("sids and diagnostics on 20 million, times 2 million's time", growth, method, at_most=12)
    method = (
        f"Python peaks at {large['python_gb']:.2f} GB against {small['python_gb']:.2f}; the JVM, which also runs the "
        f"tasks, at {large['jvm_gb']:.1f} against {small['jvm_gb']:.1f}"
    )
    show("The driver's memory, times 2 million's", large["python_gb"] / small["python_gb"], method, at_most=1.1)

    def add_one_percent() -> Figures:
        warehouse = bench.fresh("grown", bench.work / f"coded-{LARGE}")
        call(add_items, warehouse, LARGE, LARGE + LARGE // 100)
        return _code_and_measure(warehouse, LARGE + LARGE // 100, day=2)

    grown = bench.medians("sids-grown", add_one_percent)
    method = f"{took(grown)}, of which sids took {grown['sids_seconds']:.0f} s; each run less that on three items"
    share = (grown["seconds"] - three["seconds"]) / (large["seconds"] - three["seconds"])
    show("Both after adding 1%, share of the first run", share, method, at_most=0.1)

    trie = bench.medians("trie", partial(call, build_trie, table_files(bench.work / f"coded-{LARGE}", "item_sids")))
    method = (
        f"the process's peak; {trie['sids']:,.0f} SIDs in {took(trie)}, and the trie keeps {trie['kept_gb']:.2f} GB"
    )
    show("Building the trie, GB", trie["python_gb"], method, at_most=2)


def _first_run(bench: Bench, size: int) -> Figures:
    simulated = bench.made(f"simulated-{size}", lambda path: call(add_items, path, 0, size))
    return _code_and_measure(bench.fresh(f"coded-{size}", simulated), size, day=1)


def _code_and_measure(warehouse: Path, size: int, day: int) -> Figures:
    options = ("--warehouse", warehouse, "--config", "local", "--at", (START + timedelta(day)).isoformat())
    coded, measured = sidmill("sids", *options), sidmill("diagnostics", *options)
    metrics = json.loads(stored(warehouse, "runs").sort_by("finished_at")["counts"][-1].as_py())
    if metrics["items"] != size:
        raise RuntimeError(f"{metrics['items']:,} of {size:,} items have a SID.")
    return {
        "seconds": coded["seconds"] + measured["seconds"],
        "sids_seconds": coded["seconds"],
        "largest_bucket": metrics["largest_bucket"],
        **{name: max(coded[name], measured[name]) for name in ("python_gb", "jvm_gb")},
    }
