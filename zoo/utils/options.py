"""Typed settings that reject unknown keys and say what to type instead."""

import tomllib
from collections.abc import Mapping
from typing import Annotated, Any, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from zoo.utils.errors import ZooError, unknown

Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(gt=0, le=1)]
Probability = Annotated[float, Field(ge=0, le=1)]


class Options(BaseModel):
    """An immutable group of settings."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Validate `values`. `prefix` is the group's name in messages, such as ``model.``."""
        for key in values:
            if key not in cls.model_fields:
                raise unknown("setting", prefix + key, [prefix + name for name in cls.model_fields])
        try:
            return cls(**{key: cls.read(key, value) for key, value in values.items()})
        except ValidationError as error:
            raise ZooError(_describe(error, prefix)) from None

    @classmethod
    def read(cls, key: str, value: Any) -> Any:
        """Allow for TOML, which has no null, and for a list of one typed without brackets."""
        annotation = cls.model_fields[key].annotation
        kinds = (annotation, *get_args(annotation))
        if isinstance(value, str) and value.lower() == "none" and type(None) in kinds:
            return None
        if isinstance(value, int) and any(get_origin(kind) is tuple for kind in kinds):
            return (value,)
        return value

    def changed(self, *keys: str) -> list[str]:
        """List those of `keys` that differ from their defaults."""
        return [key for key in keys if getattr(self, key) != type(self).model_fields[key].default]


def typed_value(text: str) -> Any:
    """Parse a TOML value, where a list may go without brackets and a word without quotes."""
    for form in (text, f"[{text}]"):
        try:
            return tomllib.loads(f"value = {form}")["value"]
        except tomllib.TOMLDecodeError:
            continue
    return text


def _describe(error: ValidationError, prefix: str) -> str:
    faults = error.errors()
    first = faults[0]
    if not first["loc"]:
        return first["msg"].removeprefix("Value error, ")
    key = first["loc"][0]
    reasons = dict.fromkeys(
        fault["msg"].removeprefix("Value error, ") for fault in faults if fault["loc"][:1] == (key,)
    )
    given = "" if first["type"] == "missing" else f" = {first['input']!r}"
    return f"Invalid setting {prefix}{key}{given}. {'; or: '.join(reasons)}."
