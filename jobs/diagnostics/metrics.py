"""Runs the `.sql` files beside this one."""

from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

from pyspark.sql import DataFrame

from jobs.core.frames import sql_over, to_rows

# This holds each metric by name. `levels` is a list with `level`, `used` and `perplexity` for each.
Metrics = dict[str, Any]


def coded_items(item_sids: DataFrame, product_clusters: DataFrame, version: str) -> DataFrame:
    return _query(
        "coded_items",
        {"item_sids": item_sids, "product_clusters": product_clusters},
        tokenizer_version=version,
    )


def measure(coded: DataFrame) -> Metrics:
    """Compute every metric, from rows of item_id, codes and cluster_id."""
    metrics: Metrics = {}
    for name in ("collisions", "alsp", "alsp_random"):
        metrics |= to_rows(_query(name, {"coded_items": coded}))[0]
    levels = to_rows(_query("levels", {"coded_items": coded}))
    return metrics | {"levels": sorted(levels, key=lambda row: row["level"])}


def alsp(coded: DataFrame) -> float | None:
    return to_rows(_query("alsp", {"coded_items": coded}))[0]["alsp"]


def drift(item_sids: DataFrame, version: str) -> float:
    return to_rows(_query("drift", {"item_sids": item_sids}, tokenizer_version=version))[0]["drift"]


def as_rows(metrics: Metrics) -> Iterator[dict[str, Any]]:
    """Yield the `metric`, `level` and `value` of `sid_diagnostics`."""
    for name, value in metrics.items():
        if name != "levels":
            yield {"metric": name, "level": 0, "value": None if value is None else float(value)}
    for row in metrics["levels"]:
        yield from ({"metric": name, "level": row["level"], "value": row[name]} for name in ("used", "perplexity"))


def _query(name: str, tables: Mapping[str, DataFrame], **parameters: str) -> DataFrame:
    text = files(__package__).joinpath(f"{name}.sql").read_text(encoding="utf-8")
    # With Delta's parser installed, Spark leaves `:name` markers unbound. Its own formatter quotes the values.
    for parameter in parameters:
        text = text.replace(f":{parameter}", f"{{{parameter}}}")
    return sql_over(f"SELECT * FROM (\n{text}\n)", tables, **parameters)
