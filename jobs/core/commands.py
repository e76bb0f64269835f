"""A command is all that one call does to a warehouse, however many jobs it runs. `undo` takes back one at a time."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from os import PathLike
from typing import Any, TypeVar, cast

from pyspark.sql import SparkSession

from jobs.core import history
from jobs.core.memory import recall
from jobs.core.options import RunOptions
from jobs.core.state import State
from jobs.core.warehouse import Warehouse
from sidmill.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])


def latest_possible_time() -> datetime:
    """A day's margin covers every time zone, and a scheduler that names the end of its interval."""
    return datetime.now(UTC) + timedelta(days=1)


def frozen_jobs(state: State) -> dict[str, datetime]:
    """Return the jobs whose last run stood for a time that has not come yet."""
    return {key: last.at for key, last in state.last_runs.items() if last.at > latest_possible_time()}


def why_frozen(at: datetime, options: RunOptions) -> str:
    return (
        f"An earlier run had --at {at.isoformat()}, so no run for an earlier time can change this warehouse. If this "
        f"machine's clock is right, run `{options.command('unfreeze')}`."
    )


@contextmanager
def as_command(
    warehouse: Warehouse, options: RunOptions, name: str, arguments: Mapping[str, Any], *, thaws: bool = False
) -> Iterator[None]:
    """Enter what the block changes in the history, as one command. Inside another command, it is part of that."""
    if (outer := history.running.get()) and outer.root == warehouse.root:
        yield
        return
    if options.at > latest_possible_time():
        raise InputError(
            f"--at {options.at.isoformat()} is more than a day ahead of the clock. No later run could go back from it."
        )
    state = recall(warehouse)
    if state.undoing:
        raise InputError(f"An `undo` has not finished. If it was interrupted, run `{options.command('undo')}` again.")
    if (frozen := frozen_jobs(state)) and not thaws:
        raise InputError(why_frozen(max(frozen.values()), options))
    entry = history.Entry(
        command=" ".join([name, *_spelled(arguments)]),
        at=options.at,
        started_at=datetime.now(UTC),
        settings=state.settings,
        last_runs=state.last_runs,
    )
    token = history.running.set(history.Running(warehouse.root, entry))
    try:
        yield
    finally:
        history.running.reset(token)


def recorded(function: Function) -> Function:
    """Make each call of a function of `(spark, options)` one command, which is named after the function."""

    @functools.wraps(function)
    def as_one_command(spark: SparkSession, options: RunOptions, **arguments: Any) -> Any:
        with as_command(Warehouse(spark, options.warehouse), options, function.__name__.replace("_", "-"), arguments):
            return function(spark, options, **arguments)

    return cast(Function, as_one_command)


def _spelled(arguments: Mapping[str, Any]) -> Iterator[str]:
    """Spell the arguments as options. Settings are no arguments, so no secret is among them."""
    for name, value in arguments.items():
        option = "--from" if name.startswith("from_") else f"--{name.replace('_', '-')}"
        if value is True:
            yield option
        elif value and isinstance(value, str | int | PathLike | datetime):
            yield f"{option} {value}"
