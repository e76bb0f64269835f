"""The options that every command on tables takes, and its Spark session."""

import functools
import inspect
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from conf.loading import load_settings
from jobs.core.options import DEFAULT_WAREHOUSE, RunOptions, in_utc
from jobs.core.progress import log
from sidmill.errors import InputError, NotReadyError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_PANEL = "Common options"
# EX_TEMPFAIL, of sysexits.h.
EXIT_NOT_READY = 75

Config = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Settings in YAML, or the profile local or cluster.", rich_help_panel=_PANEL),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="SECTION.KEY=VALUE", help="One setting. May be repeated.", rich_help_panel=_PANEL),
]
Data = Annotated[str, typer.Option(metavar="DIR", help="The folder that `sidmill export` wrote.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def _run_options(
    warehouse: Annotated[
        str, typer.Option(metavar="PATH", help="The folder of tables, on a disk or at s3a://.", rich_help_panel=_PANEL)
    ],
    at: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="The run's time in ISO 8601, UTC if it has no zone.",
            show_default="now",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    config: Config = None,
    overrides: Overrides = None,
    retry_later: Annotated[
        bool,
        typer.Option(
            "--retry-later",
            help=f"For schedulers: exit {EXIT_NOT_READY}, not 2, if an input is not there yet.",
            rich_help_panel=_PANEL,
        ),
    ] = False,
) -> RunOptions:
    return RunOptions(warehouse, parse_time(at), load_settings(config, overrides or []))


def parse_time(at: str | None, option: str = "--at") -> datetime | None:
    try:
        return None if at is None else in_utc(datetime.fromisoformat(at.upper()))
    except (OverflowError, ValueError):
        raise InputError(f"{option} takes an ISO 8601 time such as 2026-03-01T06:00:00Z, not {at!r}.") from None


def table_command(command: Callable[..., None], warehouse: str = DEFAULT_WAREHOUSE) -> Callable[..., None]:
    """Give `command` the common options. It gets them as its first argument, a RunOptions."""
    shared = dict(inspect.signature(_run_options).parameters)
    shared["warehouse"] = shared["warehouse"].replace(default=warehouse)
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        common = {name: arguments.pop(name) for name in shared}
        try:
            command(_run_options(**common), **arguments)
        except NotReadyError as error:
            if not common["retry_later"]:
                raise
            log.warning("Not ready: %s", error)
            raise typer.Exit(EXIT_NOT_READY) from None

    parameters = [*own, *shared.values()]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options


def spark_for(options: RunOptions) -> "SparkSession":
    from jobs.core.session import start_spark

    return start_spark(options.settings.spark)
