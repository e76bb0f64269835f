"""Settings of the jobs that lead from items to SIDs and training tables."""

from typing import Literal, Self

from pydantic import Field, model_validator

from conf.section import Section

TextColumn = Literal["title", "brand", "category", "attributes", "description", "mpn"]


class EmbedSettings(Section):
    model: str = Field("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", min_length=1)
    """A Hugging Face encoder: a name or a folder."""
    revision: str | None = None
    """A branch, tag or commit of that model. By default the one already downloaded, or else the newest."""
    columns: tuple[TextColumn, ...] = ("title", "brand", "category", "attributes")
    """The columns of `items` that make an item's text, in order. Must include `title`."""
    max_tokens: int = Field(64, ge=4)
    """Text past this many tokens is left out."""
    item_prefix: str | None = None
    """Goes before each item's text. By default the model's own."""
    query_prefix: str | None = None
    """Goes before each query. By default the model's own."""
    precision: Literal["auto", "float32", "bfloat16", "int8"] = "auto"
    """`auto` is the first of bfloat16, int8 and float32 that the GPU or CPU has instructions for."""
    batch_size: int = Field(64, ge=1)
    """Texts in one forward pass."""
    chunk_size: int = Field(10_000, ge=1)
    """Texts in one commit. A killed job loses one chunk at most."""

    @model_validator(mode="after")
    def _has_title(self) -> Self:
        if "title" not in self.columns:
            raise ValueError("columns must include title, the only text that every item has")
        return self


class TokenizerSettings(Section):
    kind: Literal["rq-kmeans", "hierarchical", "rq-vae", "joint"] = "joint"
    """`rq-kmeans`, `hierarchical`, `rq-vae` or `joint`."""
    levels: int = Field(5, ge=1, le=24)
    """Codes in a SID, before the collision code."""
    codewords: int = Field(32, ge=2, le=65_536)
    """Choices at each level."""
    sample_size: int = Field(100_000, ge=1, le=2_000_000)
    """The most items that k-means, or `sidmill tokenizer` of any kind, trains on."""
    seed: int = Field(0, ge=0, lt=2**30)
    """Picks the sample and the first weights."""
    token_template: str = Field("<{level}-{code}>", pattern=r"^<[^\s<>{}]*\{level\}[^\s<>{}]*\{code\}[^\s<>{}]*>$")
    """The spelling of one code, inside angle brackets. `{level}` is a letter."""
    reassign_last_level: bool = False
    """Move a new item whose codes are taken to the nearest last code that is free."""
    dimensions: int = Field(64, ge=2)
    """Of the vector that `rq-vae` and `joint` quantize. The settings below are theirs too."""
    steps: int | None = Field(None, ge=1)
    """By default enough to see each item 30 times."""
    batch_size: int = Field(512, ge=2)
    """Items in one step of one process, before their mates and hard negatives."""
    learning_rate: float = Field(2e-3, gt=0)
    """The peak, for the head, the codebooks and the decoder."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """In the head's hidden layer."""
    commitment_weight: float = Field(0.25, ge=0)
    """Pulls vectors to their codewords."""
    retrieval_weight: float = Field(0.125, ge=0)
    """Of each of `joint`'s two InfoNCE losses."""
    cluster_weight: float = Field(0.5, ge=0)
    """Pulls an offer to its cluster mates in `joint`. 0 trains without clusters."""
    temperature: float = Field(0.05, gt=0)
    """Of InfoNCE."""
    train_encoder: bool | None = None
    """Whether `joint` trains the text encoder too. By default it does on a GPU."""
    encoder_learning_rate: float = Field(2e-5, gt=0)
    """The peak, for the text encoder."""
    checkpoint_steps: int = Field(1_000, ge=1)
    """Steps between checkpoints."""


class SidsSettings(Section):
    max_growth: float = Field(10, gt=1)
    """`sids` stops once the catalog is this many times the one that the tokenizer was made for."""
    min_title_overlap: float = Field(0.7, ge=0, le=1)
    """An item is another product once less than this share of its title's terms is as it was at assignment."""


class DiagnosticsSettings(Section):
    max_drift: float = Field(0.2, ge=0, le=1)
    """Past this `drift`, the diagnostics advise a new tokenizer."""


class TrainingSettings(Section):
    min_relevance: float | None = None
    """Labels of at least this are positive. By default the middle of the labels' range."""
    test_share: float = Field(0.1, ge=0, lt=1)
    """The share of queries in the `test` split."""
    validation_share: float = Field(0.1, ge=0, lt=1)
    """The share of queries in the `validation` split."""
    max_prompt_chars: int = Field(256, ge=16)
    """An item's or a query's text is cut to this, so that no trainer has to cut the SID."""
    max_keys_per_query: int = Field(64, ge=2)
    """In a row of `train_gdr`. Clicked keys come first, but leave a quarter of the room to the others."""
    max_pairs_per_query: int = Field(16, ge=1)
    """In `train_dpo`."""

    @model_validator(mode="after")
    def _leaves_queries_to_train_on(self) -> Self:
        if self.test_share + self.validation_share >= 1:
            raise ValueError("test_share and validation_share must add up to less than 1")
        return self
