"""The `sidmill` command."""

import logging
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import sidmill
from jobs.commands import explain, pipeline, serving, tables, training, upkeep
from jobs.commands.declared import SPARK_MODULES, WithJobs
from jobs.core.progress import log
from sidmill.errors import GateError, InputError

EXIT_BAD_INPUT = 2
EXIT_REFUSED = 3

app = typer.Typer(
    help="Turn a marketplace's catalog, ads and logs into clusters, semantic IDs, an ad index and training tables.",
    cls=WithJobs,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (pipeline, upkeep, explain, tables, training, serving):
    app.add_typer(commands.app)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"sidmill {sidmill.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit. An internal fault keeps its traceback, and Python's exit code 1."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="sidmill")
    except InputError as error:
        log.error("Error: %s", error)
        sys.exit(EXIT_BAD_INPUT)
    except ModuleNotFoundError as error:
        if error.name not in SPARK_MODULES:
            raise
        log.error("Error: this command needs Spark. Install sidmill with its extra: pip install '.[spark]'")
        sys.exit(EXIT_BAD_INPUT)
    except GateError as error:
        log.error("Refused: %s", error)
        sys.exit(EXIT_REFUSED)
