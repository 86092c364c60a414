"""Settings as nested frozen dataclasses, read from and written to ROS 2 parameters."""

import difflib
import math
from collections.abc import Iterator, Mapping
from dataclasses import field, fields, is_dataclass, replace
from pathlib import Path
from types import NoneType
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import yaml
from yaml.constructor import SafeConstructor

from rail_bev_ros.errors import InputError

_EXPECTED = {bool: "true or false", int: "a whole number", float: "a finite number", str: "text"}


class Parameter(NamedTuple):
    """A setting by its dotted name. `kind` is bool, int, float, str or Path, in a tuple or optional too."""

    name: str
    value: Any
    kind: Any
    doc: str
    limits: tuple[float, float]


def setting(default: Any, doc: str, low: float = -math.inf, high: float = math.inf) -> Any:
    """A dataclass field with its description and its allowed range."""
    return field(default=default, metadata={"doc": doc, "limits": (low, high)})


def parameters(settings: Any, prefix: str = "") -> Iterator[Parameter]:
    kinds = get_type_hints(type(settings))
    for entry in fields(settings):
        name, value = prefix + entry.name, getattr(settings, entry.name)
        if is_dataclass(value):
            yield from parameters(value, name + ".")
        else:
            limits = entry.metadata.get("limits", (-math.inf, math.inf))
            yield Parameter(name, value, kinds[entry.name], entry.metadata.get("doc", ""), limits)


def flatten(settings: Any) -> dict[str, Any]:
    return {parameter.name: parameter.value for parameter in parameters(settings)}


def validate(settings: Any) -> None:
    """Refuse a value of the wrong type or outside its range."""
    for parameter in parameters(settings):
        _checked(parameter, parameter.value)


def override[Settings](settings: Settings, values: Mapping[str, Any]) -> Settings:
    """A copy with the named settings changed. None leaves one as it is, like an option not given."""
    known = {parameter.name: parameter for parameter in parameters(settings)}
    sections = {name.rpartition(".")[0] for name in known}
    values = {name: value for name, value in values.items() if not (name in sections and value == "")}
    for name in values.keys() - known.keys():
        guesses = [other for other in known if other.endswith("." + name)]
        guesses += difflib.get_close_matches(name, known, 1)
        raise InputError(f"{name}: no such parameter" + (f"; did you mean {guesses[0]}?" if guesses else ""))
    return _replaced(settings, {k: _checked(known[k], v) for k, v in values.items() if v is not None}, "")


def read_parameter_file(path: Path) -> dict[str, Any]:
    """The dotted names and values in a ROS 2 parameter file, or in plain YAML without the node's name.

    A section may come twice, as it does when snippets are pasted together. A value left blank reads as "".
    """
    if not (text := path.read_bytes()).strip():
        raise InputError(f"{path}: the file is empty")
    try:
        tree = yaml.compose(text, yaml.SafeLoader)
        if not isinstance(tree, yaml.MappingNode | None):
            raise InputError(f"{path}: expected parameter names with values")
        leaves = list(_leaves(tree, "")) if tree else []
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    values: dict[str, Any] = {}
    for name, value in leaves:
        if name in values and values[name] != value:
            raise InputError(f"{path}: {name} is given twice, as {values[name]!r} and {value!r}")
        values[name] = value
    return {name.rpartition("ros__parameters.")[2]: value for name, value in values.items()}


def parameter_file_text(values: Mapping[str, Any]) -> str:
    """A ROS 2 parameter file for any node. Empty lists are left out, since ROS cannot read them."""
    kept = {k: list(v) if isinstance(v, tuple) else v for k, v in values.items() if v not in ((), [])}
    return yaml.safe_dump({"/**": {"ros__parameters": kept}}, default_flow_style=None, sort_keys=False)


def _leaves(tree: yaml.MappingNode, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, node in tree.value:
        if isinstance(node, yaml.MappingNode):
            yield from _leaves(node, f"{prefix}{key.value}.")
        else:
            yield (
                f"{prefix}{key.value}",
                "" if node.value == "" else SafeConstructor().construct_document(node),
            )


def _replaced(settings: Any, values: Mapping[str, Any], prefix: str) -> Any:
    changes = {}
    for entry in fields(settings):
        name, value = prefix + entry.name, getattr(settings, entry.name)
        changes[entry.name] = (
            _replaced(value, values, name + ".") if is_dataclass(value) else values.get(name, value)
        )
    return replace(settings, **changes)


def _checked(parameter: Parameter, value: Any) -> Any:
    name, kind = parameter.name, parameter.kind
    if NoneType in get_args(kind):
        return None if value is None else _checked(parameter._replace(kind=get_args(kind)[0]), value)
    if kind is Path:
        return Path(_checked(parameter._replace(kind=str), value))
    if get_origin(kind) is tuple:
        if isinstance(value, str | Mapping) or not hasattr(value, "__iter__"):
            raise InputError(f"{name}: expected a list, got {value!r}")
        return tuple(_checked(parameter._replace(kind=get_args(kind)[0]), item) for item in value)
    wrong = InputError(f"{name}: expected {_EXPECTED[kind]}, got {value!r}")
    if isinstance(value, Path):
        value = str(value)
    if kind in (bool, str):
        if not isinstance(value, kind):
            raise wrong
        return value
    try:
        number = float(value)  # PyYAML leaves 1e-3 as text, where ROS reads a number.
    except (TypeError, ValueError):
        raise wrong from None
    if isinstance(value, bool) or not math.isfinite(number) or kind(number) != number:
        raise wrong
    low, high = parameter.limits
    if not low <= number <= high:
        raise InputError(f"{name}: {value} is outside {low:g} to {high:g}")
    return kind(number)
