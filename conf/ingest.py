import codecs
from typing import Literal

from pydantic import Field, field_validator

from conf.section import Section

# One column of the file, or several to join. "A|B" is whichever of A and B the file has.
Columns = str | list[str] | None


class CatalogColumns(Section):
    item_id: Columns = None
    title: Columns = None
    seller_id: Columns = None
    brand: Columns = None
    category: Columns = None
    description: Columns = None
    attributes: Columns = None
    price: str | None = None
    currency: str | None = None
    gtin: str | None = None
    mpn: str | None = None
    group_id: Columns = None
    available: str | None = None
    deleted: str | None = None


class QueryColumns(Section):
    query: str | None = None
    item_id: Columns = None
    relevance: str | None = None
    segment: str | None = None
    deleted: str | None = None


class IngestSettings(Section):
    catalog: CatalogColumns = CatalogColumns()
    """The catalog's columns, where their names differ from those of `items`."""
    queries: QueryColumns = QueryColumns()
    """The same for a file of queries."""
    encoding: str = "utf-8"
    """The encoding of text files, such as `cp1252`, `gb18030` or `utf-16`."""
    decimal_mark: Literal[".", ","] | None = None
    """Settles a price such as `1,299`. By default the file's other prices settle it."""
    max_rejected_share: float = Field(0.05, ge=0, le=1)
    """An input with a larger share of rejected rows is refused."""
    max_deleted_share: float = Field(0.2, ge=0, le=1)
    """A snapshot that would delete a larger share of its source's items needs `--allow-deletions`."""

    @field_validator("encoding")
    @classmethod
    def _is_a_codec(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError as error:
            raise ValueError(str(error)) from None
