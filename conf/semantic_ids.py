"""Settings of the jobs that lead from items to SIDs and training tables."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from sidmill.settings import Section, Unstored, absolute_if_path

TextColumn = Literal["title", "brand", "category", "attributes", "description", "mpn"]


class EmbedSettings(Section):
    encoders: Literal["catalog", "pretrained", "both"] | None = None
    """What a new tokenizer reads. By default it is `catalog`, or `both` once you have named a `model`."""
    model: Annotated[str, AfterValidator(absolute_if_path)] = Field(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", min_length=1
    )
    """The pretrained encoder: a Hugging Face name or a folder. `intents` always uses it."""
    revision: str | None = None
    """A branch, tag or commit of that model. By default it is the one already downloaded, or else the newest."""
    columns: tuple[TextColumn, ...] = ("title", "brand", "category", "attributes")
    """The columns of `items` that make an item's text, in order. They must include `title`."""
    max_tokens: int = Field(64, ge=4)
    """Text past this many tokens is left out."""
    item_prefix: str | None = None
    """The text that goes before each item's text. By default it is the model's own."""
    query_prefix: str | None = None
    """The text that goes before each query. By default it is the model's own."""
    precision: Annotated[Literal["auto", "float32", "bfloat16", "int8"], Unstored.MACHINE] = "auto"
    """`auto` is the first of bfloat16, int8 and float32 that the GPU or CPU has instructions for."""
    batch_size: Annotated[int, Unstored.MACHINE] = Field(64, ge=1)
    """The number of texts in one forward pass."""
    chunk_size: Annotated[int | None, Unstored.MACHINE] = Field(None, ge=1)
    """The texts in one commit, or 50 times as many for the catalog encoder. A killed job loses one chunk at most.

    By default the first has 10,000, or 1,000 for each core, and later ones double up to a twentieth of the texts.
    """

    @model_validator(mode="after")
    def _has_title(self) -> Self:
        if "title" not in self.columns:
            raise ValueError("columns must include title, the only text that every item has")
        return self


class SidsSettings(Section):
    max_growth: Annotated[float, Unstored.GATE] = Field(10, gt=1)
    """`sids` stops once the catalog is this many times the one that the tokenizer was made for."""
    min_title_overlap: float = Field(0.7, ge=0, le=1)
    """An item is another product once less than this share of its title's terms is as it was at assignment."""


class DiagnosticsSettings(Section):
    max_drift: float = Field(0.2, ge=0, le=1)
    """Past this `drift`, the diagnostics advise a new tokenizer."""


class TrainingSettings(Section):
    min_relevance: float | None = None
    """Labels of at least this are positive. By default it is the middle of each label's own scale."""
    test_share: float = Field(0.1, ge=0, lt=1)
    """The share of queries in the `test` split."""
    validation_share: float = Field(0.1, ge=0, lt=1)
    """The share of queries in the `validation` split."""
    max_prompt_chars: int = Field(256, ge=16)
    """An item's or a query's text is cut to this, so that no trainer has to cut the SID."""
    max_keys_per_query: int = Field(64, ge=2)
    """The most keys in a row of `train_gdr`. Clicked keys come first, but leave a quarter to the others."""
    max_pairs_per_query: int = Field(16, ge=1)
    """The most rows that one query has in `train_dpo`."""

    @model_validator(mode="after")
    def _leaves_queries_to_train_on(self) -> Self:
        if self.test_share + self.validation_share >= 1:
            raise ValueError("test_share and validation_share must add up to less than 1")
        return self
