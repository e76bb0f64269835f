"""The list of commands that changed a warehouse. Each is entered before its first write, with all that `undo` needs."""

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, Field

from conf.stored import StoredSettings
from jobs.core.state import LastRun
from jobs.core.warehouse import Version, Warehouse
from schemas.logs import QUALITY_RESULTS, RUNS
from schemas.table import Table

FOLDER = "_history"
KEPT_COMMANDS = 1_000


class Entry(BaseModel):
    number: int = 0
    """Commands are numbered from 1, in the order of their first writes."""
    command: str
    at: datetime
    started_at: datetime
    """When it started, by the clock."""
    tables: dict[str, Version | None] = Field(default_factory=dict)
    """Each table that it wrote, with the version that it found."""
    settings: StoredSettings
    """The stored settings that it found."""
    last_runs: dict[str, LastRun]
    """The jobs' last runs that it found."""
    is_undone: bool = False
    why_final: str | None = None
    """Why neither it nor any earlier command can be undone."""


@dataclass(frozen=True)
class Running:
    root: str
    entry: Entry


# This is the command that is running. Its entry has no number until it changes something.
running: ContextVar[Running | None] = ContextVar("running", default=None)


def before_change(warehouse: Warehouse, table: Table | None = None, version: Version | None = None) -> None:
    """Enter the running command before it changes a table, or else the stored settings."""
    command = running.get()
    if command is None or command.root != warehouse.root or table in (RUNS, QUALITY_RESULTS):
        return
    entry = command.entry
    if entry.number and (table is None or table.name in entry.tables):
        return
    if table:
        entry.tables[table.name] = version
    if entry.number:
        save(warehouse, entry)
        return
    with warehouse.locked([FOLDER]):
        entry.number = _newest_number(warehouse) + 1
        save(warehouse, entry)
        warehouse.files.write(warehouse.path(f"{FOLDER}/newest"), str(entry.number).encode())
    warehouse.files.delete(_path(warehouse, entry.number - KEPT_COMMANDS))


def entries(warehouse: Warehouse) -> Iterator[Entry]:
    """Yield the commands, newest first."""
    number = _newest_number(warehouse)
    while warehouse.files.exists(_path(warehouse, number)):
        yield warehouse.read_model(Entry, f"{FOLDER}/{number}.json")
        number -= 1


def save(warehouse: Warehouse, entry: Entry) -> None:
    warehouse.files.write(_path(warehouse, entry.number), entry.model_dump_json().encode())


def make_final(warehouse: Warehouse, entry: Entry, why: str) -> None:
    entry.why_final = why
    save(warehouse, entry)


def _newest_number(warehouse: Warehouse) -> int:
    path = warehouse.path(f"{FOLDER}/newest")
    return int(warehouse.files.read(path)) if warehouse.files.exists(path) else 0


def _path(warehouse: Warehouse, number: int) -> str:
    return warehouse.path(f"{FOLDER}/{number}.json")
