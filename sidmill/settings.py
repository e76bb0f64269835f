"""What every section of the settings is built from."""

from enum import Enum
from pathlib import Path

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A group of settings. The docstring under each field is its entry in the reference."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )


class Unstored(Enum):
    """An annotation for a job's setting that the warehouse does not remember. It remembers all others."""

    MACHINE = "machine"
    """The setting suits one machine or one export, and has no effect on any table."""
    ONE_RUN = "one run"
    """The setting affects the result, but holds only for the command that gives it, as a file's encoding does."""
    GATE = "gate"
    """The setting is the upper limit of a gate. It is remembered when it is lowered, and never when it is raised."""


def absolute_if_path(name: str) -> str:
    """Make a file's or folder's path absolute, so that it can be stored. A model's name stays as it is."""
    return str(Path(name).resolve()) if Path(name).exists() else name
