"""The generative retriever, which answers a query with SIDs."""

from typing import Self

from pydantic import Field, model_validator

from sidmill.kinds import LanguageModelSettings, ModelKind


class RetrieverSettings(LanguageModelSettings):
    vocabulary: int = Field(6_000, ge=300)
    """The most text tokens that the model from scratch has."""
    epochs: float | None = Field(None, gt=0)
    """Training sees this many times the training rows. By default it is 30 from scratch, and 3 on a base model."""
    batch_size: int = Field(256, ge=1)
    """The number of examples in one step of one process."""
    first_stage_share: float = Field(0.1, ge=0, lt=1)
    """The share of the steps that train on Product2Code alone."""
    product_share: float = Field(0.25, ge=0, le=1)
    """The share of a second-stage batch that is Product2Code, so that the model keeps the catalog."""
    title_query_share: float = Field(0.5, ge=0, le=1)
    """The share of that batch that is queries made from titles. They lead to the items that no real query names."""

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.product_share + self.title_query_share > 1:
            raise ValueError("product_share and title_query_share must add up to 1 or less")
        return self


RETRIEVER = ModelKind(
    name="retriever",
    summary="Train a model that answers a query with SIDs. By default it is a small one, from scratch.",
    settings=RetrieverSettings,
    options=["base_model"],
    table="train_product2code",
    export="jobs.training_sets.semantic_ids:export_retriever_set",
    train="sidmill.retriever.train:train_retriever",
    next_step="sidmill search QUERY --model {out}",
    search="sidmill.retriever.search:search_items",
    evaluate="sidmill.evaluation.evaluate:evaluate",
)
