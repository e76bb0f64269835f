"""The `report` job: one page that says whether to trust the warehouse, and the same figures as JSON."""

import json
from dataclasses import dataclass
from datetime import date
from os import PathLike

from pyspark.sql import SparkSession

from jobs.core.files import Files
from jobs.core.options import RunOptions
from jobs.core.progress import log
from jobs.core.warehouse import Warehouse
from jobs.report.figures import figures_of
from jobs.report.verdict import verdict_on
from sidmill.errors import InputError
from udfs.files.rows import shown_path

FORMAT_VERSION = 1
FOLDER = "report"
# Each of the report's files has this text, by which an earlier one is known.
_MARKS = {".html": b"<title>sidmill report", ".json": b'"verdict": {', "-data-docs.html": b"default-src 'none'"}


@dataclass(frozen=True)
class WrittenReport:
    page: str
    verdict: str


def report(spark: SparkSession, options: RunOptions, to: str | PathLike[str] | None = None) -> WrittenReport:
    """Write report.html, report.json and report-data-docs.html into a folder, or the like for a name in `.html`."""
    from jobs.report.data_docs import data_docs
    from jobs.report.page import page_of

    warehouse = Warehouse(spark, options.warehouse)
    files, stem = warehouse.files, _stem(warehouse, to)
    _refuse_to_overwrite(files, stem)
    log.info("report: started")
    # The figures go through JSON, so that the page can show nothing that the file lacks.
    figures = json.loads(json.dumps(figures_of(warehouse, options), default=_in_iso))
    figures = {"format_version": FORMAT_VERSION, "verdict": verdict_on(figures, options), **figures}
    _make_folder(files, stem.rpartition("/")[0])
    files.write(docs := f"{stem}-data-docs.html", data_docs(figures["checks"], options.at).encode())
    files.write(f"{stem}.html", page_of(figures, docs.rpartition("/")[2]).encode())
    files.write(f"{stem}.json", json.dumps(figures, indent=1, ensure_ascii=False).encode())
    return WrittenReport(shown_path(f"{stem}.html"), figures["verdict"]["headline"])


def last_report(spark: SparkSession, options: RunOptions) -> WrittenReport | None:
    """Return the report in the warehouse, if there is one."""
    warehouse = Warehouse(spark, options.warehouse)
    stem = _stem(warehouse, None)
    if not warehouse.files.exists(f"{stem}.json"):
        return None
    figures = json.loads(warehouse.files.read(f"{stem}.json"))
    return WrittenReport(shown_path(f"{stem}.html"), f"{figures['verdict']['headline']} (as of {figures['at']})")


def remove_report(warehouse: Warehouse) -> None:
    for ending in _MARKS:
        warehouse.files.delete(_stem(warehouse, None) + ending)


def _refuse_to_overwrite(files: Files, stem: str) -> None:
    for ending, mark in _MARKS.items():
        if files.exists(stem + ending) and (head := files.read(stem + ending, 1 << 20)) and mark not in head:
            raise InputError(f"{shown_path(stem + ending)} is not an earlier report. Move it, or give another --to.")


def _stem(warehouse: Warehouse, to: str | PathLike[str] | None) -> str:
    place = warehouse.path(FOLDER) if to is None else warehouse.files.qualified(str(to))
    return place[:-5] if place.lower().endswith(".html") else f"{place}/report"


def _make_folder(files: Files, folder: str) -> None:
    if not files.make_folder(folder):
        raise InputError(f"Cannot write to {shown_path(folder)}. Give --to another folder.")


def _in_iso(time: date) -> str:
    return time.isoformat()
