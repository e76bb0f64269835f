"""Labels ads through an OpenAI-compatible server."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import openai

from sidmill.ads.keys import title_spans
from sidmill.ads.labeler import NO_WORDS, UNUSABLE, Ad, LabelerSpec, Labelled, filled
from sidmill.ads.replies import checked_keys, proposed_intent

TOKENS_PER_WORD = 4
JSON_TOKENS = 30
# This many failed ads in a row are the server's fault, not theirs.
FAILURES_IN_A_ROW = 5


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """The connection to a server, whose fields the `labeler` settings document.

    The API key is not among them: it is read in the process that sends it.
    """

    url: str
    key_variable: str
    timeout_seconds: float
    retries: int
    threads: int


class _Reply(NamedTuple):
    text: str = ""
    reason: str | None = None


class EndpointLabeler:
    """A labeller that asks a server. `shortlists` gives the intents that each ad may choose from, nearest first."""

    def __init__(
        self, spec: LabelerSpec, endpoint: Endpoint, shortlists: Callable[[Sequence[str]], list[list[str]]]
    ) -> None:
        self.fault: str | None = None
        self._spec, self._endpoint, self._shortlists = spec, endpoint, shortlists
        self._key = os.environ.get(endpoint.key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            self.fault, self._key = f"{endpoint.key_variable} holds characters that no key has.", ""
        # The client retries with backoff, and waits as long as Retry-After says. It refuses an empty key.
        self._client = openai.OpenAI(
            base_url=endpoint.url,
            api_key=self._key or "none",
            timeout=endpoint.timeout_seconds,
            max_retries=endpoint.retries,
        )
        self._failures = 0
        self._takes_schemas = True

    def propose(self, ads: Sequence[Ad]) -> list[str | None]:
        spec = self._spec
        prompts = [filled(spec.prompt, ad=ad.text(spec.max_ad_chars)) for ad in ads]
        replies = self._ask_all(prompts, [None] * len(ads))
        return [None if reply.reason else proposed_intent(reply.text, spec.max_intent_words) for reply in replies]

    def label(self, ads: Sequence[Ad]) -> list[Labelled]:
        spec = self._spec
        spans = [title_spans(ad.title[: spec.max_ad_chars], spec.max_abstract_words) for ad in ads]
        usable = [at for at, found in enumerate(spans) if found]
        texts = [ads[at].text(spec.max_ad_chars) for at in usable]
        shortlists = self._shortlists(texts) if texts else []
        prompts = [
            filled(spec.choice_prompt or "", ad=text, choices="\n".join(f"- {choice}" for choice in choices))
            for text, choices in zip(texts, shortlists, strict=True)
        ]
        replies = self._ask_all(prompts, [_schema(choices) for choices in shortlists])
        labelled = [Labelled(reason=NO_WORDS)] * len(ads)
        for at, choices, reply in zip(usable, shortlists, replies, strict=True):
            labelled[at] = (
                Labelled(reason=reply.reason)
                if reply.reason
                else checked_keys(reply.text, choices, spans[at], spec.intents_per_ad)
            )
        return labelled

    def _ask_all(self, prompts: Sequence[str], schemas: Sequence[Any]) -> list[_Reply]:
        with ThreadPoolExecutor(self._endpoint.threads) as pool:
            return list(pool.map(self._ask, prompts, schemas))

    def _ask(self, prompt: str, schema: Any) -> _Reply:
        if self.fault:
            return _Reply(reason=UNUSABLE)
        try:
            text = self._complete(prompt, schema)
        except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
            # The server's own words are left out, as they may quote the key.
            variable = self._endpoint.key_variable
            advice = f"Check {variable}" if self._key else f"Set {variable}"
            return self._stop(f"refused the key (HTTP {error.status_code}). {advice} in the executors' environment.")
        except openai.NotFoundError:
            return self._stop("has no such path or model (HTTP 404). Check labeler.endpoint and labeler.model.")
        except openai.APITimeoutError:
            return self._fail("timeout")
        except openai.APIConnectionError:
            return self._stop("cannot be reached. Check that it runs, and check labeler.endpoint.")
        except openai.APIStatusError as error:
            return self._fail(f"http_{error.status_code}")
        except (openai.APIError, AttributeError, LookupError, TypeError, ValueError):
            return self._fail("unreadable_reply")
        if not text:
            return self._fail("empty_reply")
        self._failures = 0
        return _Reply(text.replace(self._key, "") if len(self._key) > 8 else text)

    def _complete(self, prompt: str, schema: Any) -> str:
        spec = self._spec
        words = spec.max_abstract_words + spec.max_intent_words * (spec.intents_per_ad if schema else 1)
        request: dict[str, Any] = {
            "model": spec.model,
            "messages": [{"role": "user", "content": prompt}],
            "temperature": 0,
            "max_tokens": TOKENS_PER_WORD * words + (JSON_TOKENS if schema else 0),
        }
        if not (schema and self._takes_schemas):
            return self._text(request)
        try:
            return self._text(request | {"response_format": schema})
        except (openai.BadRequestError, openai.UnprocessableEntityError):
            text = self._text(request)
            self._takes_schemas = False
            return text

    def _text(self, request: dict[str, Any]) -> str:
        content = self._client.chat.completions.create(**request).choices[0].message.content
        return (content or "").strip().encode(errors="replace").decode()

    def _fail(self, reason: str) -> _Reply:
        self._failures += 1
        if self._failures >= FAILURES_IN_A_ROW:
            self._stop(f"failed for {FAILURES_IN_A_ROW} ads in a row, the last time with {reason}.")
        return _Reply(reason=reason)

    def _stop(self, fault: str) -> _Reply:
        self.fault = self.fault or f"The endpoint {self._endpoint.url} {fault}"
        return _Reply(reason=UNUSABLE)


def nearest_intents(
    vectors: np.ndarray, intents: Sequence[str], intent_vectors: np.ndarray, count: int
) -> list[list[str]]:
    import faiss

    _, rows = faiss.knn(vectors, intent_vectors, min(count, len(intents)), faiss.METRIC_INNER_PRODUCT)
    return [[intents[row] for row in of_ad] for of_ad in rows.tolist()]


def _schema(choices: Sequence[str]) -> dict[str, Any]:
    properties = {
        "intents": {"type": "array", "items": {"type": "string", "enum": list(choices)}},
        "abstract": {"type": "string"},
    }
    schema = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    return {"type": "json_schema", "json_schema": {"name": "ad_keys", "strict": True, "schema": schema}}
