"""Rebuilds the paper's table: each tokenizer under one encoder, retriever and budget, beside BM25 and dense retrieval.

    python -m benchmarks.retrieval DATA/pricerunner --work retrieval-pricerunner

The folder holds DERIVED_offers.csv.gz, DERIVED_queries.csv.gz and, if the true products are known,
DERIVED_truth.csv.gz. Finished rows are kept in --work, so an interrupted run goes on.
"""

import argparse
import json
import logging
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from pyspark.sql import SparkSession

from conf.loading import load_settings
from jobs.core.options import RunOptions
from jobs.core.session import QUICK_START, start_spark
from jobs.diagnostics.metrics import alsp
from jobs.pipeline import run
from jobs.sids import sids
from jobs.tokenizer import tokenizer
from jobs.training_sets import export_retriever_set, export_tokenizer_set
from jobs.training_tables import training_tables
from sidmill.evaluation.evaluate import HeldOut
from sidmill.retriever.train import train_retriever
from sidmill.tokenizers.train import train_tokenizer

ROWS = {
    "hierarchical": ["tokenizer.kind=hierarchical"],
    # This is rq-vae's best setting on PriceRunner's validation queries.
    "rq-vae": ["tokenizer.kind=rq-vae", "tokenizer.commitment_weight=0.05"],
    "rq-kmeans": ["tokenizer.kind=rq-kmeans"],
    "joint without clusters": ["tokenizer.kind=joint", "tokenizer.cluster_weight=0"],
    "joint": ["tokenizer.kind=joint"],
}
METRICS = ("recall@1", "recall@10", "recall@100", "ndcg@10")
RESAMPLES = 2_000


def held_out_products(data: Path, export: Path, splits: tuple[str, ...]) -> pd.DataFrame | None:
    """Return each offer's true product, and whether a query of these splits names that product."""
    if not (data / "DERIVED_truth.csv.gz").exists():
        return None
    truth = pd.read_csv(data / "DERIVED_truth.csv.gz", dtype=str)
    rows = pd.concat(pd.read_parquet(export / split, columns=["query", "item_id"]) for split in splits)
    asked = truth[truth.item_id.isin(rows[rows["query"] != ""].item_id)]
    return truth.assign(is_held_out=truth.product_id.isin(asked.product_id))


def hide_from_tokenizer(export: Path, hidden: set[str]) -> None:
    """Leave these offers in the catalog, but in no training pair and no cluster loss."""
    for file in (export / "train").glob("*.parquet"):
        table = pq.read_table(file)
        rows = [row for row in table.to_pylist() if row["item_id"] not in hidden]
        for row in rows:
            for column in ("mate_ids", "negative_ids"):
                row[column] = [item for item in row[column] if item not in hidden]
        pq.write_table(pa.Table.from_pylist(rows, table.schema), file)


def code_quality(spark: SparkSession, export: Path, truth: pd.DataFrame) -> dict[str, Any]:
    """Measure ALSP and collisions on the held-out true products. A collision with any offer of the catalog counts."""
    coded = pd.read_parquet(export / "sids", columns=["item_id", "codes"]).merge(truth, on="item_id")
    products_on_code = coded.groupby(coded.codes.map(tuple)).product_id.transform("nunique")
    held_out = coded[coded.is_held_out].rename(columns={"product_id": "cluster_id"})
    frame = spark.createDataFrame(
        pa.Table.from_pandas(held_out[["item_id", "codes", "cluster_id"]], preserve_index=False)
    )
    return {"alsp": alsp(frame), "cross_product_share": float((products_on_code[coded.is_held_out] > 1).mean())}


def measure_row(
    spark: SparkSession, arguments: argparse.Namespace, name: str, truth: pd.DataFrame | None
) -> dict[str, Any]:
    work, folder = arguments.work, arguments.work / "rows" / name
    shutil.rmtree(folder, ignore_errors=True)
    settings = load_settings(None, [*arguments.set, *ROWS[name], f"retriever.steps={arguments.steps}"])
    options = RunOptions(work / "warehouse", settings=settings)
    started = time.process_time()
    trained = train_tokenizer(work / "tokenizer-data", folder / "tokenizer", settings.tokenizer)
    tokenizer_seconds = time.process_time() - started
    tokenizer(spark, options, from_folder=folder / "tokenizer", promote=trained.version)
    sids(spark, options)
    training_tables(spark, options)
    export_retriever_set(spark, options, folder / "data")

    started = time.process_time()
    train_retriever(folder / "data", folder / "model", settings.retriever)
    seconds = {"tokenizer_seconds": tokenizer_seconds, "retriever_seconds": time.process_time() - started}
    scores = HeldOut.read(folder / "data", arguments.split).score_model(folder / "model")
    return {"scores": scores, **seconds, **({} if truth is None else code_quality(spark, folder / "data", truth))}


def print_table(results: dict[str, dict[str, Any]]) -> None:
    """Print means with 95% intervals. Every row is resampled on the same queries, so the ratios are paired."""
    queries = len(results["bm25"]["scores"])
    draws = np.random.default_rng(0).integers(queries, size=(RESAMPLES, queries))
    values = {name: pd.DataFrame(result["scores"]) for name, result in results.items()}

    def resampled(name: str, metric: str) -> np.ndarray:
        return values[name][metric].to_numpy()[draws].mean(axis=1)

    def interval(mean: float, means: np.ndarray) -> str:
        return "{:.3f} ({:.3f}–{:.3f})".format(mean, *np.quantile(means, [0.025, 0.975]))

    extras = {"alsp": ".2f", "cross_product_share": ".3f", "tokenizer_seconds": ".0f", "retriever_seconds": ".0f"}
    columns = ["", *METRICS, *extras]
    print(f"{queries:,} queries\n\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    for name, result in results.items():
        cells = [interval(values[name][metric].mean(), resampled(name, metric)) for metric in METRICS]
        cells += [format(result[key], spec) if key in result else "" for key, spec in extras.items()]
        print(f"| {name} | {' | '.join(cells)} |")
    if {"joint", "rq-vae"} <= results.keys():
        print("\njoint / rq-vae")
        for metric in ("recall@10", "recall@100"):
            ratio = values["joint"][metric].mean() / values["rq-vae"][metric].mean()
            print(f"  {metric}: {interval(ratio, resampled('joint', metric) / resampled('rq-vae', metric))}")
        if "alsp" in results["joint"]:
            print(f"  alsp: {results['joint']['alsp'] / results['rq-vae']['alsp']:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=3_000, help="the retriever's budget in every row")
    parser.add_argument("--split", choices=["test", "validation"], default="test", help="tune on validation")
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS))
    parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE")
    arguments = parser.parse_args()
    logging.getLogger("sidmill").addHandler(logging.StreamHandler())
    logging.getLogger("sidmill").setLevel(logging.INFO)

    data, work = arguments.data, arguments.work
    # One thread makes a row's CPU time comparable, and a model this small gains little from more.
    torch.set_num_threads(1)
    spark = start_spark(QUICK_START)
    if not (work / "tokenizer-data").exists():
        options = RunOptions(work / "warehouse", settings=load_settings(None, [*arguments.set, *ROWS["rq-kmeans"]]))
        run(spark, options, catalog=data / "DERIVED_offers.csv.gz", queries=data / "DERIVED_queries.csv.gz")
        export_tokenizer_set(spark, options, work / "tokenizer-data")
    if (hidden := held_out_products(data, work / "tokenizer-data", ("test", "validation"))) is not None:
        hide_from_tokenizer(work / "tokenizer-data", set(hidden[hidden.is_held_out].item_id))
    truth = held_out_products(data, work / "tokenizer-data", (arguments.split,))

    saved = work / "results.json"
    by_recipe = json.loads(saved.read_text()) if saved.exists() else {}
    results = by_recipe.setdefault(json.dumps([arguments.split, arguments.steps, arguments.set]), {})
    for name in arguments.rows:
        if name not in results:
            results[name] = measure_row(spark, arguments, name, truth)
        if "bm25" not in results:
            baselines = HeldOut.read(work / "rows" / name / "data", arguments.split).score_baselines()
            results |= {system: {"scores": scores} for system, scores in baselines.items()}
        saved.write_text(json.dumps(by_recipe))
    print_table({name: results[name] for name in ("bm25", "dense", *ROWS) if name in results})


if __name__ == "__main__":
    main()
