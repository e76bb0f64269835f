"""The `history` and `undo` commands."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import islice
from pkgutil import resolve_name
from typing import Any

from pyspark.sql import SparkSession

from jobs.core import history as journal
from jobs.core.changes import delta_table
from jobs.core.history import Entry
from jobs.core.memory import changing_state, described_change, recall
from jobs.core.options import RunOptions
from jobs.core.results import Line, Outcome, Result
from jobs.core.session import any_version_readable, noting
from jobs.core.state import LastRun, State
from jobs.core.warehouse import Version, Warehouse, standing_for
from jobs.core.without_spark import SparkOnDemand, for_reading
from jobs.graph import declared_tables
from jobs.privacy.erase import erase_from
from schemas.inputs import ITEMS
from schemas.table import Rule, Table
from sidmill.errors import InputError

Targets = Mapping[Table, Version | None]


class Undone(Result):
    is_dry_run: bool
    commands: list[str]
    tables: dict[str, tuple[int, int]]
    """Each table's rows now, and before those commands."""
    settings: list[str]

    def lines(self, is_unchanged: bool) -> Iterator[Line]:
        yield from (("Would undo" if self.is_dry_run else "Undone", command) for command in self.commands)
        for at, (name, (now, before)) in enumerate(self.tables.items()):
            yield "" if at else "Tables", f"{name}: {now:,} rows give way to the {before:,} from before"
        yield from (("" if at else "Settings", change) for at, change in enumerate(self.settings))
        if not (self.tables or self.settings):
            yield "", "It changed only what stays: caches, and the list of deleted users."


def history(spark: SparkOnDemand, options: RunOptions, limit: int = 20) -> list[dict[str, Any]]:
    """Return the newest commands that changed the warehouse, newest first, as rows that JSON can hold."""
    warehouse = for_reading(spark, options.warehouse)
    if not warehouse.format_version():
        warehouse.require(ITEMS)
    rows, is_final = [], False
    for entry in islice(journal.entries(warehouse), limit):
        is_final = is_final or bool(entry.why_final)
        described = entry.model_dump(mode="json", include={"number", "command", "at", "started_at"})
        state = "undone" if entry.is_undone else "final" if is_final else "applied"
        rows.append(described | {"tables": list(entry.tables), "state": state})
    return rows


def undo(spark: SparkSession, options: RunOptions, *, dry_run: bool = False) -> Outcome:
    """Take back the newest command that is not undone yet. After a kill, the same call finishes the work."""
    warehouse, tables = Warehouse(spark, options.warehouse), declared_tables()
    if not warehouse.format_version():
        warehouse.require(ITEMS)
    # With every lock held, no job is half way through its tables.
    locks = nullcontext() if dry_run else warehouse.locked(tables.values())
    with locks, any_version_readable(spark):
        state = recall(warehouse)
        commands = _commands_to_undo(warehouse, state.undoing)
        found = {tables[name]: version for name, version in _found_by(commands).items() if name in tables}
        targets = {
            table: version
            for table, version in found.items()
            if table.undo not in ("cache", "kept") and version != warehouse.version(table)
        }
        for table, version in targets.items():
            _refuse_vacuumed(warehouse, table, version, commands[0])
        result = Undone(
            is_dry_run=dry_run,
            commands=[f"{entry.number}: {entry.command}, at {entry.at.isoformat()}" for entry in commands],
            tables={
                t.name: (warehouse.read(t).count(), warehouse.read_version(t, v).count()) for t, v in targets.items()
            },
            settings=[described_change(*change) for change in commands[-1].settings.changes_since(state.settings)],
        )
        if not dry_run:
            _take_back(warehouse, commands, found, targets)
    return Outcome.of("skipped" if dry_run else "done", result)


def _commands_to_undo(warehouse: Warehouse, unfinished: Sequence[int]) -> list[Entry]:
    """Return the newest command, and any that ran beside it and wrote one of its tables after it did."""
    entries = journal.entries(warehouse)
    if unfinished:
        return list(islice((entry for entry in entries if entry.number in unfinished), len(unfinished)))
    commands: list[Entry] = []
    for entry in entries:
        if not commands and entry.why_final:
            raise InputError(f"Command {entry.number} ({entry.command}) can no longer be undone: {entry.why_final}.")
        if entry.is_undone:
            continue
        if commands and not _wrote_after(entry, commands):
            break
        commands.append(entry)
    if not commands:
        raise InputError("There is nothing to undo. `sidmill history` lists the commands that changed the warehouse.")
    return commands


def _wrote_after(entry: Entry, commands: Sequence[Entry]) -> bool:
    found = _found_by(commands)
    return any(name in found and _age(version) > _age(found[name]) for name, version in entry.tables.items())


def _found_by(commands: Sequence[Entry]) -> dict[str, Version | None]:
    """Return each table's version before the first of these commands wrote it."""
    pairs = [pair for entry in commands for pair in entry.tables.items()]
    return dict(sorted(pairs, key=lambda pair: -_age(pair[1])))


def _age(version: Version | None) -> int:
    return version.snapshot if version else -1


def _refuse_vacuumed(warehouse: Warehouse, table: Table, version: Version | None, entry: Entry) -> None:
    if not warehouse.is_readable(table, version):
        raise InputError(
            f"Command {entry.number} ({entry.command}) can no longer be undone: the files that {table.name} had "
            "before it have been vacuumed. Nothing was changed."
        )


def _take_back(warehouse: Warehouse, commands: Sequence[Entry], found: Targets, targets: Targets) -> None:
    with changing_state(warehouse) as state:
        state.undoing = [entry.number for entry in commands]
    for table, version in targets.items():
        warehouse.confirm_lock(table.name)
        if isinstance(table.undo, Rule):
            resolve_name(table.undo.function)(warehouse, version)
            continue
        with noting(warehouse.spark, standing_for(version, warehouse.commit_note(table, version))):
            if version:
                delta_table(warehouse, table).restoreToVersion(version.snapshot)
            else:
                delta_table(warehouse, table).delete()
    erase_from(warehouse, found)
    for entry in commands:
        entry.is_undone = True
        journal.save(warehouse, entry)
    with changing_state(warehouse, is_quiet=True) as state:
        _restore_state(warehouse, state, commands[-1], found)
        state.undoing = []


def _restore_state(warehouse: Warehouse, state: State, first: Entry, found: Targets) -> None:
    tables = declared_tables()
    caches = {table.name: warehouse.version(table) for table in found if table.undo == "cache"}

    def still_stands(key: str, last: LastRun) -> bool:
        """Tell whether a run belongs to another command, which ran beside the undone one and keeps its commits."""
        earlier = first.last_runs[key].outputs if key in first.last_runs else {}
        written = {name: version for name, version in last.outputs.items() if version != earlier.get(name)}
        return bool(written) and all(name in tables and tables[name] not in found for name in written)

    standing = {key: last for key, last in state.last_runs.items() if still_stands(key, last)}
    # A cache has only gained rows, which no job's earlier result depends on.
    earlier = {
        key: last.model_copy(
            update={"inputs": {name: caches.get(name, version) for name, version in last.inputs.items()}}
        )
        for key, last in first.last_runs.items()
    }
    state.settings, state.last_runs = first.settings, earlier | standing
    state.failures = {key: failure for key, failure in state.failures.items() if failure.at < first.at}
