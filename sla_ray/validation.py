"""Turns what users wrote into frozen dataclasses, or says what is wrong with it."""

import dataclasses
import typing
from collections.abc import Sequence
from typing import Any, TypeVar

import pydantic
from pydantic_core import ErrorDetails

from sla_ray.errors import UserError, nearest

T = TypeVar("T")


def validate(kind: type[T], data: Any, source: str) -> T:
    try:
        return pydantic.TypeAdapter(kind).validate_python(data, extra="forbid")
    except pydantic.ValidationError as error:
        # A misspelt key is also a missing one; the spelling is what helps.
        errors = sorted(error.errors(), key=lambda error: error["type"] != "unexpected_keyword_argument")
        raise UserError(f"{source}: {_explain(kind, errors[0])}") from None


def _explain(kind: type, error: ErrorDetails) -> str:
    key = ".".join(map(str, error["loc"]))
    match error["type"]:
        case "unexpected_keyword_argument":
            return f"unknown key '{key}'. {nearest(key, _keys_under(kind, error['loc'][:-1]))}"
        case "missing":
            return f"the key '{key}' is missing."
        case "value_error":
            return f"{key}{'.' if key else ''}{error['ctx']['error']}."
        case _:
            return f"{key or 'the whole'} is {error['input']!r}. {error['msg']}."


def _keys_under(kind: Any, path: Sequence[int | str]) -> list[str]:
    for key in path:
        hint = typing.get_type_hints(kind)[str(key)]
        kind = next(option for option in (hint, *typing.get_args(hint)) if dataclasses.is_dataclass(option))
    return [".".join(map(str, (*path, field.name))) for field in dataclasses.fields(kind)]
