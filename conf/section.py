from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A group of settings. The docstring under each field is its entry in the reference."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )
