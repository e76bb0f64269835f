import shlex
from datetime import UTC, datetime
from os import PathLike

from conf.settings import Settings

DEFAULT_WAREHOUSE = "warehouse"


def in_utc(time: datetime) -> datetime:
    """Which is also the zone of a time that has none."""
    return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)


class RunOptions:
    """What every job is told: where, when, and with which settings.

    `at` is the time that the run stands for: now by default, and UTC if it has no zone.
    """

    def __init__(
        self,
        warehouse: str | PathLike[str] = DEFAULT_WAREHOUSE,
        at: datetime | None = None,
        settings: Settings | None = None,
    ) -> None:
        self.warehouse = str(warehouse)
        self.given_at = at and in_utc(at)
        self.at = self.given_at or datetime.now(UTC).replace(microsecond=0)
        self.settings = settings or Settings()

    def command(self, arguments: str) -> str:
        """A command for the user to paste, on this warehouse."""
        elsewhere = "" if self.warehouse == DEFAULT_WAREHOUSE else f" --warehouse {shlex.quote(self.warehouse)}"
        return f"sidmill {arguments}{elsewhere}"
