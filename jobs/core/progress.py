"""Progress goes to the `sidmill` logger, which the command line shows on standard error."""

import logging
import time

log = logging.getLogger("sidmill")


def duration(seconds: float | None) -> str:
    """Spell a duration in the largest unit of which it has at least two."""
    if seconds is None:
        return ""
    size, unit = next(
        pair for pair in ((86_400, "days"), (3_600, "h"), (60, "min"), (0, "s")) if seconds >= 2 * pair[0]
    )
    return f"{seconds / (size or 1):,.0f} {unit}"


class Progress:
    """Logs how far a long step has come, with its rate and the time left."""

    def __init__(self, job: str, total: int, unit: str) -> None:
        self._job, self._total, self._unit = job, total, unit
        self._done = 0
        self._started = time.monotonic()

    def advance(self, amount: int) -> None:
        self._done += amount
        rate = self._done / (time.monotonic() - self._started)
        left = f", about {(self._total - self._done) / rate:,.0f} s left" if 0 < self._done < self._total else ""
        log.info(f"{self._job}: {self._done:,} of {self._total:,} {self._unit}, {rate:,.0f}/s{left}")
