"""The `sidmill` command."""

import logging
import os
import sys
from collections.abc import Sequence

import typer

from conf.loading import SettingsError
from jobs.commands import ads, clusters, pipeline, semantic_ids, serving, tables, training, upkeep
from jobs.core.progress import log
from sidmill.errors import GateError, InputError

EXIT_BAD_INPUT = 2
EXIT_REFUSED = 3

app = typer.Typer(
    help="Turn a marketplace's catalog, ads and logs into clusters, semantic IDs, an ad index and training tables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (pipeline, clusters, semantic_ids, ads, upkeep, tables, training, serving):
    app.add_typer(commands.app)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit. An internal fault keeps its traceback, and Python's exit code 1."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="sidmill")
    except (InputError, SettingsError) as error:
        log.error("Error: %s", error)
        sys.exit(EXIT_BAD_INPUT)
    except ModuleNotFoundError as error:
        if error.name not in ("delta", "py4j", "pyspark"):
            raise
        log.error("Error: this command needs Spark. Install sidmill with its extra: pip install '.[spark]'")
        sys.exit(EXIT_BAD_INPUT)
    except GateError as error:
        log.error("Refused: %s", error)
        sys.exit(EXIT_REFUSED)
