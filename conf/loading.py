"""Settings from a YAML file and `--set` options, with errors that say what to change."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from conf.settings import Settings
from sidmill.settings import Section

PROFILES = Path(__file__).parent / "profiles"


class SettingsError(Exception):
    """A setting is unknown or has a bad value."""


def load_settings(config: str | None = None, overrides: Sequence[str] = ()) -> Settings:
    """The defaults, then `config` (a YAML file or a profile's name), then each `section.key=value`."""
    values = dict(_dotted(_read_config(config))) if config else {}
    values.update(_parse_override(override) for override in overrides)

    known = dict(setting_fields())
    tree: dict[str, Any] = {}
    for key, value in values.items():
        if key.lower().startswith("spark."):
            tree.setdefault("spark", {})[key[len("spark.") :]] = value
            continue
        name = key.lower().replace("-", "_")
        if name not in known:
            raise SettingsError(f"Unknown setting {key}. Did you mean {_nearest(name, list(known))}?")
        *sections, field = name.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[field] = None if value == "null" else value
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"]))
        name = next((key for key in known if f"{name}.".startswith(f"{key}.")), name)
        given = f" (got {first['input']!r})" if name in known else ""
        raise SettingsError(f"Bad value for {name}: {first['msg']}{given}.") from None


def setting_fields(section: type[Section] = Settings, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting by its dotted name, but for Spark's own."""
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from setting_fields(type(field.default), f"{prefix}{name}.")
        elif name != "spark":
            yield prefix + name, field


def _nearest(name: str, known: list[str]) -> str:
    same_field = [key for key in known if key.rpartition(".")[2] == name.rpartition(".")[2]]
    return difflib.get_close_matches(name, same_field or known, n=1, cutoff=0)[0]


def _read_config(config: str) -> Mapping[str, Any]:
    profiles = {path.stem: path for path in PROFILES.glob("*.yaml")}
    path = Path(config) if Path(config).is_file() else profiles.get(config)
    if path is None:
        raise SettingsError(f"No settings file {config}. Give a YAML file, or one of {', '.join(sorted(profiles))}.")
    try:
        tree = _parse_yaml(path.read_bytes(), config)
    except OSError as error:
        raise SettingsError(f"Cannot read {config}: {error.strerror}.") from None
    if not isinstance(tree or {}, dict):
        raise SettingsError(f"{config} must hold sections of `key: value` lines.")
    return tree or {}


def _parse_override(override: str) -> tuple[str, Any]:
    key, equals, value = override.partition("=")
    if not equals:
        raise SettingsError(f"--set takes section.key=value, not {override!r}.")
    is_list = value.startswith("[") and value.endswith("]")
    return key.strip(), _parse_yaml(value, f"--set {key}") if is_list else value


def _parse_yaml(text: str | bytes, origin: str) -> Any:
    # BaseLoader leaves every scalar as text, so that a column named No or 010 keeps its name.
    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise SettingsError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


def _dotted(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
        elif value != "" or key not in Settings.model_fields:
            yield prefix + key, value
