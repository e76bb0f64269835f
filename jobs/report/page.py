"""Fills the page's template. Everything in it is escaped but the plots."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from jobs.core.progress import duration
from jobs.report import plots

LINES_SHOWN = 12


def page_of(figures: Mapping[str, Any], data_docs: str) -> str:
    templates = Environment(
        loader=PackageLoader("jobs.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": _number, "duration": duration, "time": lambda at: (at or "")[:16].replace("T", " ")}
    runs = figures["runs"]
    helpers = {"plots": plots, "columns": _columns, "counts": partial(_counts, runs), "seconds": _seconds(runs)}
    return templates.get_template("page.html").render(**figures, **helpers, data_docs=data_docs, size_bands=_size_bands)


def _number(value: float | None, form: str = ",.0f") -> str:
    return "–" if value is None else format(value, form)


def _size_bands(sizes: Iterable[Mapping[str, int]]) -> dict[str, int]:
    return {
        f"{band['up_to'] // 2 + 1:,}–{band['up_to']:,}" if band["up_to"] > 2 else str(band["up_to"]): band["clusters"]
        for band in sizes
    }


def _columns(rows: Iterable[Mapping[str, Any]], time: str, *names: str) -> plots.Series:
    rows = list(rows)
    return {
        name.replace("_", " "): [(row[time], row[name]) for row in rows if row.get(name) is not None] for name in names
    }


def _counts(runs: Iterable[Mapping[str, Any]], job: str, *endings: str) -> plots.Series:
    """Return a series over the job's runs for each of its counts whose name has one of the `endings`."""
    series = defaultdict(list)
    for run in runs:
        for name, count in run["counts"].items():
            if run["job"] == job and name.endswith(endings) and type(count) is int:
                label = run["scope"].removesuffix("/default") if job == "ingest" else name.removesuffix("_rows")
                series[label.replace("_", " ")].append((run["at"], count))
    return dict(list(series.items())[:LINES_SHOWN])


def _seconds(runs: Iterable[Mapping[str, Any]]) -> plots.Series:
    """Return a series of seconds for each job, with its scopes added up. The slowest job comes first."""
    totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for run in runs:
        totals[run["job"]][run["at"]] += run["seconds"]
    series = {job: list(by_time.items()) for job, by_time in totals.items()}
    return dict(sorted(series.items(), key=lambda line: -line[1][-1][1]))
