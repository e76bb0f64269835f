"""Times `clusters` against Splink on Spark, and measures its growth from a tenth of `barcodes` to all."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from benchmarks.clusters_data import pairwise_score, read_barcodes, read_set
from benchmarks.speed.splink_spark import link_with_splink
from benchmarks.speed.timing import Bench, Figures, call, show, took
from benchmarks.speed.warehouses import ingested, saved, stored, timed_job


def measure(bench: Bench) -> None:
    barcodes = read_barcodes(bench.data)[["item_id", "title", "brand"]]
    catalogs = {
        "pricerunner": bench.data / "pricerunner" / "DERIVED_offers.csv.gz",
        "three": saved(bench, "three", barcodes[:3]),
        "tenth": saved(bench, "tenth", barcodes.sample(frac=0.1, random_state=0)),
        "barcodes": saved(bench, "barcodes", barcodes),
    }
    warehouses = {name: ingested(bench, name, catalog) for name, catalog in catalogs.items()}
    truth = read_set(bench.data, "pricerunner").set_index("item_id")["product_id"].to_dict()

    def scored(name: str, found: pd.DataFrame) -> Figures:
        clusters = found.set_index("item_id")["cluster_id"].to_dict()
        return {"f1": pairwise_score(clusters, truth)[2]} if name == "pricerunner" else {}

    def cluster(name: str) -> Figures:
        figures = call(timed_job, "jobs.clusters", "clusters", warehouse := bench.fresh("clustered", warehouses[name]))
        return figures | scored(name, stored(warehouse, "product_clusters").to_pandas())

    def cluster_with_splink(name: str, out: Path) -> Figures:
        figures = call(link_with_splink, warehouses[name], bench.fresh(out.name))
        return figures | scored(name, pd.read_parquet(out / "clusters"))

    ours = {name: bench.medians(f"clusters-{name}", partial(cluster, name)) for name in warehouses}
    three, tenth, whole = (ours[name] for name in ("three", "tenth", "barcodes"))
    growth = (whole["seconds"] - three["seconds"]) / (tenth["seconds"] - three["seconds"])
    method = f"{took(whole)} against {took(tenth)}, each less {took(three)} on three items"
    show("clusters on all of barcodes, times a tenth's time", growth, method, at_most=12)

    if not find_spec("splink"):
        print("Splink is not installed, and was left out.")
        return
    for name in ("pricerunner", "barcodes"):
        own, peer = (
            ours[name],
            bench.medians(f"splink-{name}", partial(cluster_with_splink, name, bench.work / "splink")),
        )
        method = (
            f"{took(own)} for {own['pairs_scored']:,.0f} pairs, against {took(peer)} for {peer['pairs']:,.0f}, "
            f"of which {peer['training_seconds']:.1f} s are training"
        )
        method += f"; F1 {own['f1']:.3f} against {peer['f1']:.3f}" if "f1" in own else ""
        show(f"clusters on {name}, times as fast as Splink", peer["seconds"] / own["seconds"], method, at_least=2)
