"""The rules for intents and abstracts, and the spelling of the two as one key."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import regex

from sidmill.scripts import UNSPACED

_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]"
_WORD = regex.compile(rf"(?V1)([{UNSPACED}]\p{{M}}*)|{_LETTER}+(?:[-'’./&+,]{_LETTER}+)*")
MAX_WORD_CHARS = 40


class Key(NamedTuple):
    intent: str
    abstract: str

    @classmethod
    def of_text(cls, text: str) -> "Key":
        intent, _, abstract = text.partition("|")
        return cls(intent.strip(), abstract.strip())


def key_text(intent: str, abstract: str) -> str:
    """Spell a key as the completion that a model writes."""
    return f" {_without_marks(intent)} | {_without_marks(abstract)}\n"


def plain_intent(text: str) -> str:
    """Return the text's words in lower case, with single spaces between them."""
    return " ".join(regex.findall(r"[\p{L}\p{N}\p{M}]+(?:[-'./&][\p{L}\p{N}\p{M}]+)*", _folded(text)))


def intent_stem(intent: str) -> str:
    """Return a stem that is equal for spellings that differ in spaces, hyphens or an English plural."""
    words = regex.findall(r"[\p{L}\p{M}]+|\p{N}+(?:[./]\p{N}+)*", _folded(intent))
    return "".join(re.sub(r"(?<=..)ies$|(?<=...)(?:es|(?<!s)s|e|y)$", "", word) for word in words)


def word_count(text: str) -> float:
    """Count the text's words. A character of a script without spaces is half a word."""
    return sum(0.5 if word[1] else 1 for word in _WORD.finditer(text))


def title_spans(title: str, max_words: int) -> list[str]:
    """Return every run of up to `max_words` whole words, as the title has it. No run crosses a bracket or a bar."""
    words, spans = list(_WORD.finditer(title)), []
    for at, first in enumerate(words):
        size = 0.0
        for last in words[at:]:
            size += 0.5 if last[1] else 1
            span = title[first.start() : last.end()]
            if size > max_words or len(last[0]) > MAX_WORD_CHARS or regex.search(r"[|<>\p{Ps}\p{Pe}]", span):
                break
            spans.append(span)
    return list(dict.fromkeys(spans))


class KeyTokens:
    """Spells `key_text` in one model's tokens. Each part is encoded alone, so that a trie and training agree."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self.separator, self.end = (ids[-1] for ids in self._encode(["a |", "a\n"]))

    def intents(self, intents: Sequence[str]) -> list[list[int]]:
        return self._parts(intents, self.separator)

    def abstracts(self, abstracts: Sequence[str]) -> list[list[int]]:
        return self._parts(abstracts, self.end)

    def keys(self, keys: Sequence[Key]) -> list[list[int]]:
        intents, abstracts = self.intents([key.intent for key in keys]), self.abstracts([key.abstract for key in keys])
        return [intent + abstract for intent, abstract in zip(intents, abstracts, strict=True)]

    def _parts(self, texts: Sequence[str], last: int) -> list[list[int]]:
        distinct = list(dict.fromkeys(texts))
        encoded = self._encode([f" {_without_marks(text)}" for text in distinct])
        parts = ([*(token for token in ids if token not in (self.separator, self.end)), last] for ids in encoded)
        return list(map(dict(zip(distinct, parts, strict=True)).__getitem__, texts))

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return (
            self._tokenizer(texts, add_special_tokens=False, return_attention_mask=False)["input_ids"] if texts else []
        )


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().replace("’", "'")


def _without_marks(text: str) -> str:
    return " ".join(re.sub(r"[|<]", " ", text).split())
