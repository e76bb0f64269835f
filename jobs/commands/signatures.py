"""Typer reads a command's options from its signature. These functions build signatures for derived commands."""

import inspect
from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any


def own_parameters(function: Callable[..., Any], skip: int = 0) -> list[Parameter]:
    """Return a function's named parameters, without the first `skip` of them."""
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    return [each.replace(kind=Parameter.KEYWORD_ONLY) for each in parameters if each.kind is not Parameter.VAR_KEYWORD]


def keyword(name: str, annotation: Any, default: Any = None) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def with_parameters(command: Callable[..., None], parameters: Sequence[Parameter]) -> Callable[..., None]:
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
