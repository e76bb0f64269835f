"""Reads targeting and users' attributes as people write them, into one spelling that compares exactly."""

import json
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sidmill.errors import InputError

_NOTHING = {"", "-", "n/a", "#n/a", "nan", "none", "null"}


def attribute_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", attribute_value(name))


def attribute_value(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False) if not isinstance(value, str) else value
    plain = " ".join(unicodedata.normalize("NFKC", text.encode(errors="replace").decode()).casefold().split())
    return re.sub(r"^(\d+)\.0$", r"\1", plain)


def parse_targeting(text: str | None) -> dict[str, list[str]]:
    """Read a JSON object or `gender=f; region=north|south`. Raise ValueError rather than guess wider."""
    targeting: dict[str, list[str]] = {}
    for name, given in _pairs(text):
        if given is None:
            continue
        listed = given if isinstance(given, list) else re.split(r"[|,]", given) if isinstance(given, str) else [given]
        values = sorted({attribute_value(value) for value in listed} - {""})
        # An export writes n/a where an ad has no such targeting. No user has that value.
        if values and not (values := [value for value in values if value not in _NOTHING]) and None not in listed:
            continue
        if not name or name in targeting or not values or any(isinstance(v, dict | list | None) for v in listed):
            raise ValueError(f"Bad targeting on {name!r}")
        targeting[name] = values
    return dict(sorted(targeting.items()))


def parse_attributes(text: str | None) -> dict[str, str]:
    """Read a JSON object or `gender=f; region=north`. Blank values are unknown."""
    known = {name: attribute_value(value) for name, value in _pairs(text) if name}
    return {name: value for name, value in sorted(known.items()) if value not in _NOTHING}


def parse_user(values: Sequence[str], *, takes_id: bool) -> tuple[str | None, dict[str, str]]:
    """Split the values of `--user` into an id and attributes."""
    ids = [value for value in values if "=" not in value]
    attributes = dict(value.split("=", 1) for value in values if "=" in value)
    if len(ids) > takes_id or len(ids) + len(attributes) < len(values):
        raise InputError(
            "--user takes NAME=VALUE once for each attribute, as in --user gender=f, and for OnePiece one id."
        )
    return next(iter(ids), None), attributes


def may_see(targeting: Mapping[str, Collection[str]], user: Mapping[str, str]) -> bool:
    return all(user.get(name) in values for name, values in targeting.items())


def _pairs(text: str | None) -> list[tuple[str, Any]]:
    text = (text or "").strip()
    if text.casefold() in _NOTHING:
        return []
    if text.startswith("{"):
        try:
            return [(attribute_name(name), value) for name, value in json.loads(text).items()]
        except RecursionError:
            raise ValueError("Nested too deeply") from None
    pairs = [re.fullmatch(r'\s*([^=:"\[!<>]+)[=:]([^=\[{]*)', part) for part in text.split(";") if part.strip()]
    if not all(pairs):
        raise ValueError(f"Not name=value: {text[:100]!r}")
    return [(attribute_name(pair[1]), pair[2]) for pair in filter(None, pairs)]
