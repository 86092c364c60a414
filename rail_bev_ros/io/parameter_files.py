"""ROS 2 parameter files: what one gives to a node, and writing one."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from yaml.constructor import SafeConstructor

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.faults import blame

EVERY_NODE = "/**"
_PARAMETERS = "ros__parameters"

type Keys = tuple[str, ...]
type Sections = dict[str, dict[str, Any]]


def read_sections(path: Path) -> Sections:
    """Each node section's dotted names and values. Plain YAML, with no node's name, is for every node.

    A section may come twice, as it does when snippets are pasted together. A value left blank reads as "".
    """
    with blame(path):
        return _sections(path.read_bytes())


def read_parameter_file(path: Path, node: str = EVERY_NODE) -> dict[str, Any]:
    """What the file gives to the node of this full name. As in ROS, a later section overrides an earlier."""
    sections = read_sections(path)
    if sections and not any(matches(section, node) for section in sections):
        raise InputError(f"{path}: has no section for {node}, only for {', '.join(sections)}")
    return _values_for(sections, node)


def matches(section: str, node: str) -> bool:
    """ROS's rule: in a section's name, `*` stands for one part of a node's name and `**` for any number."""
    parts = {"*": "/[^/]+", "**": "(/[^/]+)*"}
    pattern = "".join(parts.get(part, re.escape(f"/{part}")) for part in section.split("/")[1:])
    return re.fullmatch(pattern, node) is not None


def full_name(*parts: str) -> str:
    return "/" + "/".join(part.strip("/") for part in parts if part.strip("/"))


def parameter_file_text(values: Mapping[str, Any], node: str = EVERY_NODE) -> str:
    """A parameter file with one section. Empty lists are left out, since ROS cannot read them."""
    kept = {k: list(v) if isinstance(v, tuple) else v for k, v in values.items() if v not in ((), [])}
    return yaml.safe_dump({node: {_PARAMETERS: kept}}, default_flow_style=None, sort_keys=False)


def _values_for(sections: Sections, node: str) -> dict[str, Any]:
    own = (values for section, values in sections.items() if matches(section, node))
    return {name: value for values in own for name, value in values.items()}


def _sections(text: bytes) -> Sections:
    if not text.strip():
        raise InputError("the file is empty")
    try:
        tree = yaml.compose(text, yaml.SafeLoader)
        if not isinstance(tree, yaml.MappingNode | None):
            raise InputError("expected parameter names with values")
        leaves = [
            (*_place(keys), "" if node.value == "" else SafeConstructor().construct_document(node))
            for keys, node in (_walk(tree, ()) if tree else ())
            if not isinstance(node, yaml.MappingNode)
        ]
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"not valid YAML: {' '.join(str(error).split())}") from error
    sections: Sections = {}
    for section, name, value in leaves:
        values = sections.setdefault(section, {})
        if name in values and values[name] != value:
            raise InputError(f"{name} is given twice, as {values[name]!r} and {value!r}")
        if name or value != "":  # A section may be left blank.
            values[name or _PARAMETERS] = value
    return sections


def _walk(node: yaml.Node, keys: Keys) -> Iterator[tuple[Keys, yaml.Node]]:
    """Every node of the YAML tree, with the keys that lead to it."""
    yield keys, node
    if isinstance(node, yaml.MappingNode):
        for key, child in node.value:
            yield from _walk(child, (*keys, str(key.value)))


def _place(keys: Keys) -> tuple[str, str]:
    """The section and the dotted name that these keys lead to."""
    if _PARAMETERS not in keys:
        return EVERY_NODE, ".".join(keys)
    split = keys.index(_PARAMETERS)
    return full_name(*keys[:split]) if split else EVERY_NODE, ".".join(keys[split + 1 :])
