"""Keeps users' text from running as a formula when a CSV file is opened in a spreadsheet."""

from pyspark.sql import Column
from pyspark.sql import functions as F

# Text that already starts with apostrophes gets one more, so that the two functions undo each other.
_FORMULA = r"'*[=+\-@\t\r]"


def escape_formula(text: Column) -> Column:
    return F.regexp_replace(text, f"^(?={_FORMULA})", "'")


def as_typed(text: Column) -> Column:
    """Remove the apostrophe that `escape_formula` adds, and the `="007"` in which exports keep leading zeros."""
    return F.regexp_replace(F.regexp_replace(text, r'^="(\d+)"$', "$1"), f"^'(?={_FORMULA})", "")
