from typing import Annotated

from pydantic import Field

from sidmill.settings import Section, Unstored


class MaintainSettings(Section):
    hour_days: int = Field(14, ge=1, le=36_500)
    """Hours of the ad index are kept this long. The newest always stays."""
    export_days: int = Field(14, ge=1, le=36_500)
    """The folders in `WAREHOUSE/exports/KIND` are kept this long. The newest of each kind always stays."""
    label_days: int = Field(180, ge=1, le=36_500)
    """An ad text's labels are kept this long after the last ad with that text was changed or deleted."""
    candidate_days: int = Field(30, ge=1, le=36_500)
    """A tokenizer that was never promoted is retired this long after a newer one replaced it."""
    promoted_days: int = Field(180, ge=1, le=36_500)
    """A tokenizer is retired this long after it was last active. The one before the active one always stays."""
    vacuum_hours: Annotated[int, Unstored.ONE_RUN] = Field(168, ge=1, le=168)
    """Files that a table no longer uses are kept this long, for its readers and for time travel."""
