"""Settings as pydantic models. ROS parameters, command options and the reference page derive from them."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from functools import wraps
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, dataclass_transform

from pydantic import ConfigDict, Field, ValidationError, ValidationInfo, field_validator
from pydantic.dataclasses import dataclass
from pydantic.fields import FieldInfo

from rail_bev_ros.errors import InputError

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False)
# By the first word of pydantic's error type.
_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a finite number",
    "finite": "a finite number",
    "string": "text",
    "path": "a path",
    "tuple": "a list",
}


def setting(
    default: Any, doc: str, low: float | None = None, high: float | None = None, example: Any = None
) -> Any:
    """A field with its description and its allowed range. `example` stands in for an empty default."""
    return Field(default, description=doc, examples=example and [example], ge=low, le=high)


@dataclass_transform(frozen_default=True)
class Settings:
    """Each subclass is a frozen pydantic dataclass, which refuses a bad value with one line that names it."""

    __pydantic_fields__: ClassVar[dict[str, FieldInfo]]

    def __init_subclass__(cls) -> None:
        validating_init = dataclass(cls, frozen=True, config=_CONFIG).__init__

        @wraps(validating_init)
        def init(self: "Settings", *values: Any, **named: Any) -> None:
            try:
                validating_init(self, *values, **named)
            except ValidationError as error:
                raise InputError(_explain(cls, error.errors()[0])) from None

        cls.__init__ = init  # type: ignore[assignment]

    @field_validator("*", mode="before")
    @classmethod
    def _plain(cls, value: Any, info: ValidationInfo) -> Any:
        """A path may stand for text. YAML's `yes` and `off` may not stand for 1 and 0."""
        items = value if isinstance(value, list | tuple) else [value]
        is_switch = cls.__pydantic_fields__[str(info.field_name)].annotation is bool
        if not is_switch and any(isinstance(item, bool) for item in items):
            raise ValueError("expected no true or false here")
        return str(value) if isinstance(value, Path) else value


class Parameter(NamedTuple):
    """A setting by its dotted name."""

    name: str
    value: Any
    field: FieldInfo

    @property
    def doc(self) -> str:
        return self.field.description or ""

    @property
    def limits(self) -> str:
        """The allowed range in words; empty if there is none."""
        match self.field.metadata:
            case [low, high]:
                return f"{low.ge:.10g} to {high.le:.10g}"
            case [low]:
                return f"{low.ge:.10g} or more"
        return ""


def parameters(settings: Settings | type[Settings], prefix: str = "") -> Iterator[Parameter]:
    """Every setting with its value; of a class, with its default."""
    for name, field in settings.__pydantic_fields__.items():
        value: Any = getattr(settings, name, field.annotation)
        if is_dataclass(field.annotation):
            yield from parameters(value, f"{prefix}{name}.")
        else:
            yield Parameter(prefix + name, value, field)


def flatten(settings: Settings) -> dict[str, Any]:
    return {parameter.name: parameter.value for parameter in parameters(settings)}


def override[Model: Settings](settings: Model, values: Mapping[str, Any]) -> Model:
    """A copy with settings changed by dotted name. None leaves one as it is, like an option not given."""
    merged = flatten(settings)
    sections = {name.rpartition(".")[0] for name in merged}
    for name, value in values.items():
        if name not in merged and not (name in sections and value == ""):
            raise InputError(_unknown(name, list(merged)))
        if name in merged and value is not None:
            merged[name] = value
    tree: dict[str, Any] = {}
    for name, value in merged.items():
        *groups, last = name.split(".")
        branch = tree
        for group in groups:
            branch = branch.setdefault(group, {})
        branch[last] = value
    return type(settings)(**tree)


def _unknown(name: str, known: Sequence[str]) -> str:
    guesses = [other for other in known if other.endswith(f".{name}")] + difflib.get_close_matches(
        name, known
    )
    return f"{name}: no such parameter" + (f"; did you mean {guesses[0]}?" if guesses else "")


def _explain(model: type[Settings], error: Mapping[str, Any]) -> str:
    first, *rest = error["loc"]
    fields = list(model.__pydantic_fields__)
    first = fields[first] if first in range(len(fields)) else str(first)  # An argument given by position.
    name = ".".join([first, *(part for part in rest if isinstance(part, str))])
    known = {parameter.name: parameter for parameter in parameters(model)}
    kind, value = error["type"].partition("_")[0], error["input"]
    if kind == "unexpected":
        return _unknown(name, list(known))
    if kind in ("greater", "less"):
        limits = known[name].limits
        return f"{name}: {value} is {'outside' if ' to ' in limits else 'too low; expected'} {limits}"
    if kind in _EXPECTED:
        return f"{name}: expected {_EXPECTED[kind]}, got {value!r}"
    return f"{name}: {error['msg'].removeprefix('Value error, ')}"
