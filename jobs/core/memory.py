"""Reads and writes a warehouse's state, which is one JSON file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from conf.loading import settings_from
from conf.settings import Settings
from conf.stored import EVERYWHERE
from jobs.core import history
from jobs.core.format_1 import state_from_runs
from jobs.core.options import RunOptions
from jobs.core.progress import log
from jobs.core.state import State
from jobs.core.warehouse import FORMAT_VERSION, Warehouse

STATE_FILE = "_state.json"
_LOCK = "_state"


def recall(warehouse: Warehouse) -> State:
    """Read the state. It takes no lock and writes nothing, also in a warehouse of an older format."""
    if warehouse.format_version() == 1:
        return state_from_runs(warehouse)
    if not warehouse.files.exists(warehouse.path(STATE_FILE)):
        return State()
    return warehouse.read_model(State, STATE_FILE)


@contextmanager
def changing_state(warehouse: Warehouse, *, is_quiet: bool = False) -> Iterator[State]:
    """Yield the state to be changed in place, then store it and say which settings changed. Lock no table inside."""
    with warehouse.locked([_LOCK]):
        state = recall(warehouse)
        before = state.settings.model_copy(deep=True)
        yield state
        if state.settings.changes_since(before):
            history.before_change(warehouse)
        warehouse.confirm_lock(_LOCK)
        warehouse.files.write(warehouse.path(STATE_FILE), state.model_dump_json(indent=1).encode())
        # The marker comes second. After a kill between the two, the warehouse is still whole in its old format.
        if warehouse.format_version() != FORMAT_VERSION:
            warehouse.mark_format()
    for change in [] if is_quiet else state.settings.changes_since(before):
        log.info("settings: %s", described_change(*change))


def migrate(warehouse: Warehouse) -> None:
    """Bring a warehouse of an older format to this one. Every command does so before its first write."""
    if warehouse.format_version() not in (None, FORMAT_VERSION):
        with changing_state(warehouse):
            log.info(f"The warehouse now has format {FORMAT_VERSION}. `sidmill settings` shows what it remembers.")


def settings_in_force(warehouse: Warehouse, options: RunOptions, scope: str = EVERYWHERE) -> Settings:
    """Put the command's settings on top of the stored ones."""
    return settings_from(recall(warehouse).settings.beneath(options.given, scope) | options.given)


def described_change(scope: str, name: str, old: Any, new: Any) -> str:
    where = f" for {scope}" if scope else ""
    if new is None:
        return f"{name} is no longer stored{where}. It was {shown_value(old)}."
    was = "" if old is None else f". It was {shown_value(old)}"
    return f"{name} = {shown_value(new)} is now stored{where}{was}."


def shown_value(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
