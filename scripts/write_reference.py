"""Writes what derives from the declarations: the reference pages, and the graph inside the DAG file."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from conf.loading import is_under, setting_fields
from conf.stored import why_unstored
from jobs.graph import declared_tables, scheduled_jobs
from jobs.ingest import INPUTS
from schemas.ad_index import INT_ABS_INDEX
from schemas.table import Rule, Table
from sidmill.kinds import model_kinds
from sidmill.settings import Unstored
from sidmill.training.folders import AD_INDEX

DOCS = Path(__file__).parents[1] / "docs"
DAG_FILE = DOCS.parent / "airflow_dags" / "sidmill_dags.py"
NOTICE = "<!-- Written by `make docs` from {}/. -->"


def pages() -> dict[Path, str]:
    return {
        DOCS / "tables.md": "\n".join(_tables_page()) + "\n",
        DOCS / "settings.md": "\n".join(_settings_page()) + "\n",
        DAG_FILE: re.sub(
            r'(?s)(?<=GRAPH = yaml.safe_load\("""\n).*?(?="""\))',
            yaml.safe_dump(_graph(), default_flow_style=None, sort_keys=False, width=90),
            DAG_FILE.read_text(encoding="utf-8"),
        ),
    }


def _graph() -> dict[str, object]:
    jobs = [
        {
            "command": job.name,
            "cadence": {cadence: " ".join(options) for cadence, options in job.schedule.items()},
            **{role: [table.name for table in getattr(job, role)] for role in ("reads", "may_read", "writes")},
        }
        for job in scheduled_jobs()
    ]
    exports = {name: {"table": kind.table, "is_usual": bool(kind.search)} for name, kind in model_kinds().items()}
    exports[AD_INDEX] = {"table": INT_ABS_INDEX.name, "is_usual": False}
    return {"sources": {name: kind.table.name for name, kind in INPUTS.items()}, "jobs": jobs, "exports": exports}


def _tables_page() -> Iterator[str]:
    yield from (NOTICE.format("schemas"), "# Tables", "")
    yield "Each is a Delta table at `WAREHOUSE/NAME`. Times are UTC. **Bold** columns are never null."
    for table in declared_tables().values():
        yield from ("", f"## {table.name}", "", table.description, "")
        for label, names in (("Key", table.key), ("Partitioned by", table.partition_by)):
            if names:
                yield from (f"{label}: {', '.join(f'`{name}`' for name in names)}.", "")
        undo = table.undo if isinstance(table.undo, Rule) else None
        if table.undo in ("cache", "kept"):
            yield from ("`undo` leaves it as it is.", "")
        for subject, rule in (
            ("`export` writes", table.current_rows),
            ("`maintain` removes", table.retention),
            ("`undo`", undo),
        ):
            if rule:
                yield from (f"{subject} {rule.description}.", "")
        yield from ("| Column | Type | Meaning |", "| --- | --- | --- |")
        for column in table.columns:
            name = f"**{column.name}**" if column.required or column.name in table.key else column.name
            yield _row(name, f"`{column.type}`", column.description)
        if rules := list(_rules(table)):
            yield from ("", "| Check | Rule |", "| --- | --- |", *rules)


def _rules(table: Table) -> Iterator[str]:
    for check in table.checks:
        yield _row(check.name, f"`{check.condition}`")
    for rule in table.unique:
        one = f"`{rule.owner}`" if rule.owner else "row"
        where = "" if rule.where == "true" else f" where `{rule.where}`"
        yield _row(rule.name, f"One {one} for each `{', '.join(rule.columns)}`{where}")


def _settings_page() -> Iterator[str]:
    yield from (NOTICE.format("conf"), "# Settings", "")
    yield "Give them with `--set section.key=value` or in a YAML file, as [Commands](commands.md#settings) describes."
    yield from ("", "| Setting | Default | Stored | Meaning |", "| --- | --- | --- | --- |")
    stored_sections = ["ingest", "tokenizer", *(name for job in scheduled_jobs() for name in job.settings)]
    for name, field in setting_fields().items():
        default = "" if field.default is None else f"`{json.dumps(field.default)}`"
        meaning = field.description or f"The file's column for `{name.rpartition('.')[2]}`."
        stored = {None: "Yes", Unstored.GATE: "If lowered"}.get(why_unstored(name), "No")
        yield _row(f"`{name}`", default, stored if is_under(name, stored_sections) else "No", " ".join(meaning.split()))


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
