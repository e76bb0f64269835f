"""What a job returns, and what its caller gets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel

# A line of the summary has a label, which may be empty, and a text.
Line = tuple[str, str]
Status = Literal["done", "skipped", "outdated"]


class Result(BaseModel):
    """A job's own figures. They are stored, so that a run with nothing to do can still report them."""

    rate_of: ClassVar[str | None] = None
    """The field whose rate the progress line gives."""

    def lines(self, is_unchanged: bool) -> Iterator[Line]:
        """Yield the summary. `is_unchanged` says that the figures are those of an earlier run."""
        for name, value in self.counts.items():
            yield name.replace("_", " ").capitalize(), f"{value:,}" if isinstance(value, int) else str(value)

    @property
    def backlog(self) -> str | None:
        """The work that the run left over, in words. While there is some, the job is stale."""
        return None

    @property
    def counts(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)


@dataclass(frozen=True)
class Outcome:
    status: Status
    counts: dict[str, Any]
    """The result as JSON. If this run did nothing, it is that of the last one."""
    lines: Sequence[Line] = field(default=(), repr=False, compare=False)

    @classmethod
    def of(cls, status: Status, result: Result | None) -> Self:
        lines = list(result.lines(status == "skipped")) if result and status != "outdated" else []
        return cls(status, result.counts if result else {}, lines)


def tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())
