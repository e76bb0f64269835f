"""An hour of `ad-index` over 5 million simulated ads that have their labels, with a 6 GB heap."""

from datetime import timedelta

from benchmarks.speed.simulated import START, add_labelled_ads
from benchmarks.speed.timing import Bench, Figures, call, show, sidmill, took
from benchmarks.speed.warehouses import stored

ADS = 5_000_000


def measure(bench: Bench) -> None:
    labelled = bench.made("simulated-ads", lambda path: call(add_labelled_ads, path, ADS))

    def publish_hour() -> Figures:
        warehouse, at = bench.fresh("indexed", labelled), (START + timedelta(hours=1)).isoformat()
        figures = sidmill("ad-index", "--warehouse", warehouse, "--config", "local", "--at", at)
        (hour,) = stored(warehouse, "ad_index_hours").to_pylist()
        return figures | {name: hour[name] for name in ("indexed_ads", "keys")}

    found = bench.medians("ad-index", publish_hour)
    method = (
        f"{found['indexed_ads']:,.0f} ads under {found['keys']:,.0f} keys in {took(found)}; Python peaks at "
        f"{found['python_gb']:.2f} GB, and the JVM at {found['jvm_gb']:.1f}"
    )
    show("ad-index over 5 million ads, share of its hour", found["seconds"] / 3600, method, at_most=1)
