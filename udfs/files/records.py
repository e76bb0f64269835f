"""Formats whose rows name their own fields: JSON Lines, JSON arrays and XML feeds."""

import io
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element, ParseError

import ijson
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from udfs.files.rows import (
    MAX_CELL_CHARS,
    MAX_COLUMNS,
    MAX_DEPTH,
    THE_REST,
    Row,
    UnreadableError,
    Wanted,
    as_text,
    column_key,
    past_limit,
)

# These elements hold one row in RSS, Atom, and the feeds of price comparison sites.
XML_ROWS = ("item", "entry", "product", "offer", "shopitem", "row", "record")
_GOOGLE = "{http://base.google.com/ns/1.0}"
_key = lru_cache(maxsize=10_000)(column_key)

# A record is a line or record number, the raw text, any problem, and the fields.
Record = tuple[int, str, str | None, Mapping[str, Any]]
Parser = Callable[[BinaryIO, str], Iterator[Record]]


class BrokenOffError(UnreadableError):
    """The file ends mid-document or is invalid. The head of a sound file raises this too, since it is cut short."""


@dataclass(frozen=True)
class RecordLayout:
    parse: Parser
    encoding: str
    columns: Sequence[str]

    def rows(self, content: BinaryIO, wanted: Sequence[Wanted]) -> Iterator[Row]:
        for line, raw_row, problem, fields in self.parse(content, self.encoding):
            if len(fields) > MAX_COLUMNS:
                raise past_limit("a record of {} fields", MAX_COLUMNS)
            if (
                len(raw_row) > MAX_CELL_CHARS
                and max(map(len, map(as_text, fields.values())), default=0) > MAX_CELL_CHARS
            ):
                raise past_limit("a field of {} characters", MAX_CELL_CHARS)
            keys = {_key(name): name for name in fields}
            found = [next((keys[key] for key in column.keys if key in keys), None) for column in wanted]
            cells = [None if name is None else as_text(fields[name]) for name in found]
            for at, column in enumerate(wanted):
                if column.position == THE_REST and cells[at] is None:
                    cells[at] = as_text({name: value for name, value in fields.items() if name not in found})
            yield Row(line, raw_row, problem, cells)


def json_lines(content: BinaryIO, encoding: str) -> Iterator[Record]:
    for line, text in enumerate(io.TextIOWrapper(content, encoding, newline=""), 1):
        if raw_row := text.strip().removeprefix("\ufeff"):
            try:
                fields = dict(json.loads(raw_row).items())
            except RecursionError:
                raise _too_deep() from None
            except (AttributeError, ValueError):
                legible = re.findall(r'"([^"\\]+)"\s*:\s*(?:"([^"\\]*)"|([\w.-]+))', raw_row)
                yield line, raw_row, "bad_json", {name: quoted or bare for name, quoted, bare in legible}
            else:
                if raw_row.count("{") + raw_row.count("[") > MAX_DEPTH and _depth(fields) > MAX_DEPTH:
                    raise _too_deep()
                yield line, raw_row, None, fields


def json_array(content: BinaryIO, encoding: str) -> Iterator[Record]:
    """Yield the entries of a JSON array, or of the arrays of objects in a wrapper such as `{"products": [...]}`."""
    text = io.TextIOWrapper(content, "utf-8-sig" if encoding == "utf-8" else encoding)
    as_utf8 = SimpleNamespace(read=lambda size: text.read(size).encode())
    open_kinds: list[str] = []
    number, entry_depth, builder = 0, 0, None
    try:
        for event, value in ijson.basic_parse(as_utf8):
            is_entry = builder is None and open_kinds[-1:] == ["start_array"] and event != "end_array"
            if is_entry and (event == "start_map" or len(open_kinds) == 1):
                entry_depth, builder = len(open_kinds), ijson.ObjectBuilder()
            if event.startswith("start_"):
                open_kinds.append(event)
                if len(open_kinds) > MAX_DEPTH:
                    raise _too_deep()
            elif event.startswith("end_"):
                open_kinds.pop()
            if builder is not None:
                builder.event(event, float(value) if isinstance(value, Decimal) else value)
                if len(open_kinds) == entry_depth:
                    number, entry, builder = number + 1, builder.value, None
                    is_object = isinstance(entry, dict)
                    yield number, as_text(entry), None if is_object else "bad_json", entry if is_object else {}
    except ijson.JSONError as error:
        cause = re.split(r"\n|\\n", str(error).removeprefix("b'"))[0][:100]
        raise BrokenOffError(f"breaks off, or is not valid JSON ({cause}). Export it again.") from None


def xml_feed(content: BinaryIO, _encoding: str) -> Iterator[Record]:
    """Yield the outermost elements whose names are in `XML_ROWS`. XML declares its own encoding."""
    ancestors: list[Element] = []
    number, row = 0, None
    try:
        for event, element in iterparse(content, ("start", "end")):
            if event == "start":
                if row is None and ancestors and _name(element).lower() in XML_ROWS:
                    row = element
                ancestors.append(element)
                if len(ancestors) > MAX_DEPTH:
                    raise _too_deep()
                continue
            ancestors.pop()
            if row is not None and element is row:
                number, fields, row = number + 1, _xml_fields(element), None
                yield number, as_text(fields), None, fields
            if row is None and ancestors:
                ancestors[-1].remove(element)
    except DefusedXmlException:
        raise UnreadableError("declares XML entities, which are not expanded. Export it without them.") from None
    except ParseError as error:
        raise BrokenOffError(f"breaks off, or is not valid XML ({error}). Export it again.") from None
    except (LookupError, ValueError) as error:
        raise UnreadableError(f"cannot be read as XML ({error}). Save it as UTF-8.") from None


def first_fields(parse: Parser, head: bytes, encoding: str, *, is_whole: bool) -> list[str]:
    """Return the names of the fields in the start of a file."""
    names: dict[str, str] = {}
    with suppress(*(() if is_whole else (BrokenOffError, UnicodeError))):
        for _, _, problem, fields in parse(io.BytesIO(head), encoding):
            names |= {} if problem else {_key(name): name for name in fields}
    return list(names.values())


def _xml_fields(row: Element) -> dict[str, str]:
    """Return a row's attributes and children by name. Google's field wins a name, as `g:id` does over Atom's `id`."""
    fields: dict[str, str] = {}
    for child in sorted(row, key=lambda child: not child.tag.startswith(_GOOGLE)):
        fields.setdefault(_name(child), " ".join(text.strip() for text in child.itertext() if text.strip()))
    return row.attrib | fields


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        depth += 1
        level = [inner for each in level for inner in (each.values() if isinstance(each, dict) else each)]
    return depth


def _too_deep() -> UnreadableError:
    return past_limit("{} levels of nesting", MAX_DEPTH)
