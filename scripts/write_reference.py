"""Writes the reference pages that derive from the code: the tables and the settings."""

import json
from collections.abc import Iterator
from pathlib import Path

from conf.loading import setting_fields
from schemas import TABLES
from schemas.table import Table

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by `make docs` from {}/. -->"


def pages() -> dict[Path, str]:
    return {
        DOCS / "tables.md": "\n".join(_tables_page()) + "\n",
        DOCS / "settings.md": "\n".join(_settings_page()) + "\n",
    }


def _tables_page() -> Iterator[str]:
    yield from (NOTICE.format("schemas"), "# Tables", "")
    yield "Each is a Delta table at `WAREHOUSE/NAME`. Times are UTC. **Bold** columns are never null."
    for table in TABLES.values():
        yield from ("", f"## {table.name}", "", table.description, "")
        for label, names in (("Key", table.key), ("Partitioned by", table.partition_by)):
            if names:
                yield from (f"{label}: {', '.join(f'`{name}`' for name in names)}.", "")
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
    yield from ("", "| Setting | Default | Meaning |", "| --- | --- | --- |")
    for name, field in setting_fields():
        default = "" if field.default is None else f"`{json.dumps(field.default)}`"
        meaning = field.description or f"The file's column for `{name.rpartition('.')[2]}`."
        yield _row(f"`{name}`", default, " ".join(meaning.split()))


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
