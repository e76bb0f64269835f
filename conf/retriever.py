from typing import Self

from pydantic import Field, model_validator

from conf.section import Section


class RetrieverSettings(Section):
    base_model: str | None = None
    """A Hugging Face causal model: a name or a folder. By default a small one is trained from scratch."""
    layers: int = Field(2, ge=1)
    """Of the model from scratch."""
    width: int = Field(128, ge=32, multiple_of=32)
    """Of the model from scratch."""
    vocabulary: int = Field(6_000, ge=300)
    """The most text tokens of the model from scratch."""
    steps: int | None = Field(None, ge=1)
    """Of both stages together. By default `epochs` decides."""
    epochs: float | None = Field(None, gt=0)
    """As many examples as this many times the training rows. By default 30 from scratch, and 3 on a base model."""
    batch_size: int = Field(256, ge=1)
    """Examples in one step of one process."""
    learning_rate: float | None = Field(None, gt=0)
    """The peak. By default 0.006 from scratch, and 0.00005 on a base model."""
    first_stage_share: float = Field(0.1, ge=0, lt=1)
    """The share of the steps that train on Product2Code alone."""
    product_share: float = Field(0.25, ge=0, le=1)
    """The share of a second-stage batch that is Product2Code, so that the model keeps the catalog."""
    title_query_share: float = Field(0.5, ge=0, le=1)
    """The share that is queries made from titles. They lead to the items that no real query names."""
    checkpoint_steps: int = Field(1_000, ge=1)
    """Steps between checkpoints."""
    seed: int = Field(0, ge=0)
    """Picks the first weights and the order of the examples."""

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.product_share + self.title_query_share > 1:
            raise ValueError("product_share and title_query_share must add up to 1 or less")
        return self
