"""The paper's ablation in retrieval mode: each row adds one part to the row before it.

    python -m benchmarks.onepiece --bestbuy DATA/bestbuy-clicks --work onepiece-bestbuy
    python -m benchmarks.onepiece --work onepiece-simulated

Finished runs are kept in --work, so an interrupted benchmark goes on.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import torch

from conf.loading import load_settings
from jobs.core.options import RunOptions
from jobs.core.session import QUICK_START, start_spark
from jobs.pipeline import run
from jobs.training_sets.onepiece import export_onepiece_set
from sidmill.evaluation.onepiece import evaluate_onepiece
from sidmill.kinds.onepiece import OnePieceSettings
from sidmill.onepiece.train import train_onepiece
from sidmill.simulator import simulate

PARTS = ("anchors", "situation", "reasoning", "progressive", "semantic_ids")
ROWS = {
    "two-tower": {"backbone": "two-tower", "semantic_ids": False},
    "history only": dict.fromkeys(PARTS, False),
    **{f"+ {part}": dict.fromkeys(PARTS[at:], False) for at, part in enumerate(PARTS, 1)},
}
# With clicks alone and no catalog, there is one task and there are no codes.
NOT_ON_BEST_BUY = ("+ progressive", "+ semantic_ids")


def build_export(arguments: argparse.Namespace) -> None:
    work, spark = arguments.work, start_spark(QUICK_START)
    if arguments.bestbuy:
        files = {"events": arguments.bestbuy, "event_type": "click"}
        days = ["context.test_days=7"]
    else:
        work.mkdir(parents=True, exist_ok=True)
        for name, content in simulate(400, searches=10_000, days=10).to_files().items():
            (work / name).write_bytes(content)
        files, days = {name: work / f"{name}.csv" for name in ("catalog", "events", "users")}, ["context.test_days=1"]
    options = RunOptions(work / "warehouse", settings=load_settings(None, [*days, *arguments.set]))
    print(run(spark, options, **files)["training-tables"].counts)
    print(export_onepiece_set(spark, options, work / "data"))
    spark.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bestbuy", type=Path, help="its folder; by default the log is simulated")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE")
    arguments = parser.parse_args()
    work, saved = arguments.work, arguments.work / "results.json"
    if not (work / "data").exists():
        build_export(arguments)

    torch.set_num_threads(1)
    results = json.loads(saved.read_text()) if saved.exists() else {}
    base = load_settings(None, arguments.set).onepiece.model_dump()
    print(f"| {'Best Buy' if arguments.bestbuy else 'Simulated'} | Recall@10 | Recall@100 |\n| --- | --- | --- |")
    for name, switches in ROWS.items():
        if name not in arguments.rows or (arguments.bestbuy and name in NOT_ON_BEST_BUY):
            continue
        runs = []
        for seed in range(arguments.seeds):
            recipe = OnePieceSettings(**base | switches | {"seed": seed})
            if repr(recipe) not in results:
                shutil.rmtree(work / "model", ignore_errors=True)
                train_onepiece(work / "data", work / "model", recipe)
                results[repr(recipe)] = evaluate_onepiece(work / "model", work / "data")
                saved.write_text(json.dumps(results))
            runs.append(results[repr(recipe)])
        baselines = [("popular", "most clicked")] if name == "two-tower" else []
        for system, label in [*baselines, ("model", name)]:
            values = np.array([[scores[system][f"recall@{k}"] for k in (10, 100)] for scores in runs])
            cells = (f"{mean:.3f} ± {spread:.3f}" for mean, spread in zip(values.mean(0), values.std(0), strict=True))
            print(f"| {label} | {' | '.join(cells)} |", flush=True)
    print(
        f"\nMeans and standard deviations over {arguments.seeds} seeds, on {runs[0]['model']['requests']:,} requests."
    )


if __name__ == "__main__":
    main()
