"""Finds the wanted fields among a file's columns."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from conf.section import Section
from sidmill.errors import InputError
from udfs.text_rows import column_key

COLUMNS_SHOWN = 40


@dataclass(frozen=True)
class Part:
    """One column of the file that goes into a field."""

    field: str
    names: Sequence[str]
    """What the file may call it, in order of preference."""
    required: bool
    setting: str | None = None
    """The setting that maps the field, if there is one."""

    @property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.names]

    def position_in(self, columns: Sequence[str], file: str) -> int | None:
        for name in self.names:
            alike = [at for at, column in enumerate(columns) if column_key(column) == column_key(name)]
            found = [at for at in alike if columns[at].strip() == name] or alike
            if len(found) > 1:
                raise InputError(f"{file} has {len(found)} columns called {name}. Rename all but one.")
            if found:
                return found[0]
        if self.required:
            raise self._missing(columns, file)
        return None

    def _missing(self, columns: Sequence[str], file: str) -> InputError:
        shown = ", ".join(column[:40] for column in columns[:COLUMNS_SHOWN]) + (
            ", ..." * (len(columns) > COLUMNS_SHOWN)
        )
        fix = (
            f"Name the right one with --set {shlex.quote(self.setting)}=COLUMN."
            if self.setting
            else "Add or rename one."
        )
        return InputError(f"{file} has no column {' or '.join(self.names)}. Its columns are: {shown}. {fix}")


def named_parts(required: Sequence[str], optional: Sequence[str] = ()) -> list[Part]:
    """For a file whose columns have the fields' own names."""
    return [Part(name, [name], name in required) for name in (*required, *optional)]


def mapped_parts(mapping: Section, setting: str, required: Sequence[str], *, is_partial: bool = False) -> list[Part]:
    """For a file that `mapping` describes. What it names must be there, unless the file `is_partial`."""
    parts = []
    for field, mapped in mapping.model_dump().items():
        must_exist = field in required or (bool(mapped) and not is_partial)
        for names in [mapped] if mapped and isinstance(mapped, str) else mapped or [field]:
            # A blank last choice, as in "EAN|", says that a file may lack the column.
            choices = [name.strip() for name in names.split("|")]
            may_lack = choices[-1] == "" and field not in required
            parts.append(Part(field, list(filter(None, choices)), must_exist and not may_lack, f"{setting}.{field}"))
    return parts
