"""ROS 2 parameter files: what one gives to a node, and writing or changing one."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import chain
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
    kept = {name: value for name, value in values.items() if value not in ((), [])}
    lines = (f"    {name}: {yaml_value(value)}\n" for name, value in kept.items())
    return f"{node}:\n  {_PARAMETERS}:\n{''.join(lines)}"


def yaml_value(value: object) -> str:
    """On one line."""
    return yaml.safe_dump([value], default_flow_style=True, width=math.inf).strip()[1:-1]


def with_numbers(text: bytes, node: str, name: str, numbers: list[float]) -> bytes:
    """A parameter file's bytes with one list set for one node. Every other byte stays as it is."""
    expected = _sections(text)
    expected.setdefault(node, {})[name] = numbers
    encoding = yaml.SafeLoader(text).encoding
    source = text.decode(encoding)
    newline = "\r\n" if "\r\n" in source else "\n"
    for start, end, new in sorted(_edits(source, node, name, numbers), reverse=True):
        source = source[:start] + new.replace("\n", newline) + source[end:]
    changed = _sections(text := source.encode(encoding))
    if changed != expected or _values_for(changed, node)[name] != numbers:
        raise InputError(f"{name} cannot be set for {node} alone: an alias or a later section shares it")
    return text


def _edits(source: str, node: str, name: str, numbers: list[float]) -> list[tuple[int, int, str]]:
    """The spans of text to replace, each with its new text."""
    tree = yaml.compose(source, yaml.SafeLoader)
    parts = list(_walk(tree, ())) if tree else []
    plain = not any(_PARAMETERS in keys for keys, _ in parts)
    own = [(keys, _place(keys)[1], part) for keys, part in parts if _place(keys)[0] == node]
    if lists := [part for _, found, part in own if found == name]:
        # Number by number where there are some, which keeps the comments between them.
        pairs = (zip(part.value, numbers, strict=True) if part.value else [(part, numbers)] for part in lists)
        return [(old.start_mark.index, old.end_mark.index, str(new)) for old, new in chain(*pairs)]
    groups = {
        found: part
        for keys, found, part in own
        if isinstance(part, yaml.MappingNode) and (f".{name}".startswith(f".{found}.") or not found)
        if plain or found or _PARAMETERS in keys
    }
    if not groups:
        return [(len(source), len(source), "\n" + parameter_file_text({name: numbers}, node))]
    prefix = max(groups, key=len)
    group = last = groups[prefix]
    entry = f"{name.removeprefix(f'{prefix}.')}: {numbers}"
    if group.flow_style:
        return [(group.start_mark.index + 1, group.start_mark.index + 1, entry + ", " * bool(group.value))]
    while isinstance(last, yaml.CollectionNode) and not last.flow_style:
        last = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
    end = last.end_mark.index + len(re.split("[\r\n]", source[last.end_mark.index :])[0])
    return [(end, end, "\n" + " " * group.value[0][0].start_mark.column + entry)]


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
    except yaml.MarkedYAMLError as error:
        mark: Any = error.problem_mark
        line = mark.buffer.rstrip("\0").split("\n")[mark.line : mark.line + 1] or [""]
        # The line's repr shows a tab or a no-break space, which an editor does not.
        raise InputError(
            f"not valid YAML at line {mark.line + 1}, {line[0][:80]!r}: {error.problem}"
        ) from error
    except (yaml.YAMLError, RecursionError, ValueError) as error:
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
