"""Settings from a YAML file and `--set` options, with errors that say what to change."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from conf.settings import Settings
from sidmill.errors import InputError
from sidmill.settings import Section

PROFILES = Path(__file__).parent / "profiles"


# Settings by their dotted names, with values that JSON can hold.
Values = dict[str, Any]


class SettingsError(InputError):
    """A setting is unknown or has a bad value."""


def load_settings(config: str | None = None, overrides: Sequence[str] = ()) -> Settings:
    """Start from the defaults, then apply `config` (a YAML file or a profile's name), then each `section.key=value`."""
    return settings_from(typed_values(config, overrides))


def typed_values(config: str | None, overrides: Sequence[str]) -> Values:
    """Return what the user typed, under the settings' own names and not yet validated."""
    typed = [*(_dotted(_read_config(config)) if config else ()), *map(_parse_override, overrides)]
    values = {}
    for key, value in typed:
        name = key.lower().replace("-", "_")
        if name.startswith("spark."):
            values["spark." + key[len("spark.") :]] = value
        elif name in setting_fields():
            values[name] = None if value == "null" else value
        else:
            raise unknown_setting(key)
    return values


def settings_from(values: Mapping[str, Any]) -> Settings:
    tree: dict[str, Any] = {}
    for name, value in values.items():
        *sections, field = name.split(".", 1 if name.startswith("spark.") else -1)
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[field] = value
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"]))
        name = next((key for key in setting_fields() if is_under(name, [key])), name)
        given = f" (got {first['input']!r})" if name in setting_fields() else ""
        raise SettingsError(f"Bad value for {name}: {first['msg']}{given}.") from None


def values_of(settings: Settings, *, only_given: bool = False) -> Values:
    """Return every setting's value, or only the values of those that were set."""
    return dict(_dotted(settings.model_dump(mode="json", exclude_unset=only_given)))


@cache
def setting_fields(section: type[Section] = Settings, prefix: str = "") -> dict[str, FieldInfo]:
    """Return every setting by its dotted name, but for Spark's own."""
    fields: dict[str, FieldInfo] = {}
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            fields |= setting_fields(type(field.default), f"{prefix}{name}.")
        elif name != "spark":
            fields[prefix + name] = field
    return fields


def is_under(name: str, sections: Iterable[str]) -> bool:
    """Tell whether a setting is one of these, or lies in one of these sections."""
    return any(f"{name}.".startswith(f"{section}.") for section in sections)


def unknown_setting(key: str) -> SettingsError:
    nearest = _nearest(key.lower().replace("-", "_"), list(setting_fields()))
    return SettingsError(f"Unknown setting {key}. Did you mean {nearest}?")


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
