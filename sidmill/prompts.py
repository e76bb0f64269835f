"""The retrievers' prompts and the split by query. Training tables and search both use these."""

import random
import re
import unicodedata
import zlib

from sidmill.errors import InputError

_TOKEN_START = re.compile(r"<(?=\S)")


def normalise_query(query: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", query).casefold().split())


def require_words(query: str) -> None:
    if not query.strip():
        raise InputError("The query is empty. Give some words to search for.")


def split_of(query: str, test_share: float, validation_share: float) -> str:
    """Return the query's split: "train", "validation" or "test".

    The split does not depend on the query's case, spacing or punctuation, or on which other queries there are.
    """
    words = re.findall(r"\w+", normalise_query(query))
    position = zlib.crc32(" ".join(words).encode()) / 2**32
    return "test" if position < test_share else "validation" if position < test_share + validation_share else "train"


def product_prompt(text: str, max_chars: int) -> str:
    return f"Product: {as_plain_text(text, max_chars)}\nID:"


def query_prompt(query: str, max_chars: int) -> str:
    return f"Query: {as_plain_text(normalise_query(query), max_chars)}\nID:"


def key_prompt(query: str, max_chars: int) -> str:
    return f"Query: {as_plain_text(normalise_query(query), max_chars)}\nKeys:"


def title_query(title: str, rng: random.Random) -> str:
    """Make up a query from some of the title's words, in order. The early words are more likely to be kept."""
    words = title.split() if " " in title else re.findall(".{1,2}", title)
    keep, fade = rng.uniform(0.6, 1), rng.uniform(0.8, 1)
    return " ".join([word for at, word in enumerate(words) if rng.random() < keep * fade**at] or words[:1])


def as_plain_text(text: str, max_chars: int) -> str:
    """Return the text as one line, in which nothing reads as a SID token or a control token like `<|endoftext|>`."""
    return _TOKEN_START.sub("< ", " ".join(text.split()))[:max_chars].rstrip()
