"""Which field of a cloud holds its labels, and what each value means."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import yaml

from rail_bev_ros.dla.settings import UNLABELLED, PointClass
from rail_bev_ros.errors import InputError
from rail_bev_ros.io.faults import blame

TABLE_FILE = "classes.yaml"
USUAL_FIELDS = ("classification", "class", "label", "labels", "rail_class")


@dataclass(frozen=True)
class ClassTable:
    """Values with the same name are one class; a value that is not listed is unlabelled.

    `as_rail_class` renames the classes for scoring a model that was trained on ours.
    """

    fields: tuple[str, ...]
    names: dict[int, str]
    as_rail_class: dict[str, str] = field(default_factory=dict)

    @property
    def classes(self) -> tuple[PointClass, ...]:
        """One for each name, under its lowest value."""
        lowest = {name: value for value, name in sorted(self.names.items(), reverse=True)}
        return tuple(sorted(PointClass(value, name) for name, value in lowest.items()))

    def indices(self, values: np.ndarray) -> np.ndarray:
        """Stored values (N,), of any numeric type, as uint8 positions in `classes`, or UNLABELLED."""
        order = [kind.name for kind in self.classes]
        lookup = np.full(257, UNLABELLED, np.uint8)
        lookup[list(self.names)] = [order.index(name) for name in self.names.values()]
        return lookup[np.where((values >= 0) & (values <= 255), values, np.int16(256)).astype(np.int16)]


class _DistinctKeys(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = [key.value for key, _ in node.value]
        for key in (key for key in keys if keys.count(key) > 1):
            raise InputError(f"{key} is listed twice")
        return super().construct_mapping(node, deep)


def read_class_table(path: Path) -> ClassTable:
    """YAML with `classes`, a mapping from value to name, and optionally `field`."""
    with blame(path, "valid YAML"):
        # Read as text throughout, so that 010 is ten and a class may be called `no`.
        tree = yaml.load(path.read_bytes(), _DistinctKeys)
    if not isinstance(tree, dict) or not isinstance(tree.get("classes"), dict):
        raise InputError(f"{path}: expected `classes:` with a line such as `2: ground` for each value")
    for key in tree.keys() - {"classes", "field"}:
        raise InputError(f"{path}: unknown key {key!r}; expected field and classes")
    names = {}
    for value, name in tree["classes"].items():
        if not (str(value).isdecimal() and int(value) <= 255 and isinstance(name, str) and name.strip()):
            raise InputError(f"{path}: `{value}: {name}` is not a value from 0 to 255 with a name")
        names[int(value)] = name.strip().lower()
    if not 2 <= len(set(names.values())) < UNLABELLED:
        raise InputError(f"{path}: expected from 2 to {UNLABELLED - 1} classes")
    stated = tree.get("field")
    return ClassTable((str(stated).lower().removeprefix("scalar_"),) if stated else USUAL_FIELDS, names)
