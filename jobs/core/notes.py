"""Each commit carries a note of its run, so that the run is known even if it was killed before it recorded itself."""

import json
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ValidationError

from jobs.core.warehouse import SAME_AS, Version, Warehouse
from schemas.table import Table


class CommitNote(BaseModel):
    scope: str
    at: datetime


def standing_for(version: Version | None, note: dict[str, Any]) -> str:
    """Return the note of a commit that jobs are to take for `version`, so that it makes none of them stale."""
    return json.dumps(note | {SAME_AS: version and [version.number, version.written_ms]})


def note_of(warehouse: Warehouse, table: Table, version: Version | None) -> CommitNote | None:
    """Return None for a table that does not exist, and for another tool's commit."""
    try:
        return CommitNote.model_validate(warehouse.commit_note(table, version))
    except ValidationError:
        return None
