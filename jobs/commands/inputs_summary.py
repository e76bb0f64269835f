"""What `ingest` prints of a file: its tally and its columns, and in a dry run some of its rows."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

Line = tuple[str, str]
LABELS = {"items": "Catalog", "query_labels": "Queries", "ads": "Ads", "events": "Events", "users": "Users"}
_VALUE_CHARS = 70


def ingest_lines(label: str, counts: Mapping[str, Any], is_unchanged: bool) -> Iterator[Line]:
    reasons = ", ".join(f"{reason} {count:,}" for reason, count in counts["reasons"].items())
    tally = "{rows_read:,} rows read: {rows_kept:,} kept, {repeats:,} repeats, {rows_rejected:,} rejected"
    yield label, tally.format(**counts) + (f" ({reasons})" if reasons else "")
    mapping = (
        name if found == [name] else f"{name} = {' + '.join(found)}"
        for name, found in counts.get("columns", {}).items()
    )
    if columns := ", ".join(mapping):
        yield "", f"columns: {_printable(columns)}"
    if "rows" in counts:
        yield from _preview(counts)
    else:
        deleted = f", {counts['deleted']:,} deleted" if "deleted" in counts else ""
        yield "", "unchanged" if is_unchanged else f"{counts['added_or_changed']:,} added or changed{deleted}"


def _preview(counts: Mapping[str, Any]) -> Iterator[Line]:
    for at, row in enumerate(counts["rows"]):
        filled = (f"{name}: {_shown(value)}" for name, value in row.items() if value not in (None, []))
        yield "" if at else "First rows", " | ".join(filled)
    for at, row in enumerate(counts["rejected"]):
        place = row["file"].rpartition("/")[2] + (f":{row['line']}" if row["line"] else "")
        yield "" if at else "Rejected", _printable(f"{row['reason']} at {place}: {row['raw_row']}")
    if counts.get("deleted"):
        yield "Deletes", f"{counts['deleted']:,} items"
    yield from (("Refused", f"as {refusal}") for refusal in counts["refusals"])


def _shown(value: Any) -> str:
    text = json.dumps(dict(value), ensure_ascii=False) if isinstance(value, list) else str(value)
    return _printable(text[:_VALUE_CHARS]) + "..." * (len(text) > _VALUE_CHARS)


def _printable(text: str) -> str:
    """A terminal obeys control characters."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)
