"""Settings of the ad index and of the models that are trained from it."""

from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from sidmill.settings import Section, Unstored, absolute_if_path


class LabelerSettings(Section):
    model: str = Field("HuggingFaceTB/SmolLM2-360M-Instruct", min_length=1)
    """A Hugging Face causal model, the folder of `sidmill train ad-labeler`, or the model's name at `endpoint`."""
    revision: str | None = None
    """A branch, tag or commit of a Hugging Face model. The warehouse keeps the commit that it first meant."""
    prompt: str | None = None
    """A text file with `{ad}`, which the model continues with `intent | abstract`."""
    choice_prompt: str | None = None
    """A text file with `{ad}` and `{choices}`, by which an endpoint labels."""
    max_ad_chars: int = Field(240, ge=16, le=2_000)
    """The most characters that the model sees of an ad's title, category and landing text together."""
    intents_per_ad: int = Field(3, ge=1, le=16)
    """The most intents that an ad gets. It gets fewer when the others are far less likely than the first."""
    max_intent_words: int = Field(4, ge=1, le=12)
    """The most words in an intent. In a script without spaces, two characters count as a word."""
    max_abstract_words: int = Field(4, ge=1, le=12)
    """The most words in an abstract, counted the same way."""
    batch_size: Annotated[int, Unstored.MACHINE] = Field(36, ge=1, le=512)
    """How many ads a model in an executor decodes together."""
    endpoint: str | None = None
    """The base URL of an OpenAI-compatible server, such as `http://127.0.0.1:8000/v1`."""
    key_variable: str = Field("OPENAI_API_KEY", pattern=r"^[A-Z_][A-Z0-9_]*$")
    """The name of the executors' environment variable that holds the endpoint's key."""
    max_requests: Annotated[int, Unstored.MACHINE] = Field(8, ge=1, le=1_024)
    """The most requests in flight to the endpoint, across the whole job."""
    timeout_seconds: Annotated[float, Unstored.MACHINE] = Field(30, gt=0)
    """How long one request may take."""
    retries: Annotated[int, Unstored.MACHINE] = Field(3, ge=0, le=20)
    """How often a request is repeated after a timeout, a lost connection, a 429 or a 5xx."""
    reasoning_tokens: Annotated[int, Unstored.MACHINE] = Field(4_096, ge=0)
    """The room that an endpoint's model gets for its reasoning, once it is seen to reason."""
    reasoning_effort: str | None = None
    """It is sent as it is, for servers such as OpenAI's. `minimal` or `none` costs least."""
    enable_thinking: bool | None = None
    """It is sent to the model's chat template. `false` turns off Qwen3's thinking in vLLM, SGLang and llama.cpp."""
    max_repaired_share: Annotated[float, Unstored.GATE] = Field(0.3, ge=0, le=1)
    """Labelling stops if more than this share of a chunk's replies, and more than five, had to be repaired."""
    shortlist: int = Field(40, ge=2, le=200)
    """How many of the intents nearest to an ad an endpoint chooses from."""

    @field_validator("endpoint")
    @classmethod
    def _is_a_plain_url(cls, url: str | None) -> str | None:
        if url is not None:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or parts.query:
                raise ValueError("give an http or https URL with no password or query, and the key in the environment")
        return url

    @model_validator(mode="before")
    @classmethod
    def _with_absolute_paths(cls, values: Any) -> Any:
        """A stored path must work from any folder. An endpoint's model is a name, even if a folder has it too."""
        if not isinstance(values, dict):
            return values
        paths = ["prompt", "choice_prompt"] if values.get("endpoint") else ["prompt", "choice_prompt", "model"]
        return values | {name: absolute_if_path(str(values[name])) for name in paths if values.get(name)}

    @model_validator(mode="after")
    def _names_the_endpoints_model(self) -> Self:
        if self.endpoint and "model" not in self.model_fields_set:
            raise ValueError("with an endpoint, set labeler.model to a model that it serves")
        return self


class IntentsSettings(Section):
    sample_size: int = Field(20_000, ge=1)
    """The most ads for which the model writes an intent freely."""
    min_support: int | None = Field(None, ge=1)
    """An intent that fewer sampled ads got is dropped. It is 2 by default, or 1 if 2 drops a twentieth of the ads."""
    merge_similarity: float = Field(0.98, gt=0, le=1)
    """Intents of one category whose vectors have this cosine or more are one."""
    chunk_size: Annotated[int | None, Unstored.MACHINE] = Field(None, ge=1)
    """The ads in one commit. A killed job loses one chunk at most.

    By default the first has 1,000, or 100 for each core, and later ones double up to a twentieth of the ads.
    """


class AdIndexSettings(Section):
    max_minutes: Annotated[float, Unstored.MACHINE] = Field(45, gt=0)
    """Labelling stops after this long. The hour is published, and the other ads wait for the next run."""
    chunk_size: Annotated[int | None, Unstored.MACHINE] = Field(None, ge=1)
    """The ads in one commit. A killed job loses one chunk at most.

    By default the first has 1,000, or 100 for each core, and later ones double up to a twentieth of the ads.
    """
