"""Writing a PCD or PLY file with a class for every point."""

import io
import re
import string
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.cloud_stream import TableStream
from rail_bev_ros.io.writing.fields import CLASS_FIELD, CONFIDENCE_FIELD, CONFIDENCE_STEP, kept_fields


class LabelledTable:
    """The labelled form of any cloud but LAS: binary PCD for a PCD, else binary PLY.

    PLY has no strings. A column of words is written as numbers, and header comments such as `code 1 = RAIL`
    say what each stands for.
    """

    def __init__(self, source: TableStream) -> None:
        self.source, self.is_pcd = source, source.path.suffix.lower() == ".pcd"
        cloud = source.cloud()
        self.metadata = cloud.metadata
        layout: list[tuple[Any, ...]] = []
        self._columns: list[tuple[str, str, Any]] = []  # output name, input name, and the part of it
        self._words: dict[str, np.ndarray] = {}  # by output name: the distinct words, in order
        for name, kept in kept_fields(source.names, (CLASS_FIELD, CONFIDENCE_FIELD)).items():
            kind, kept = cloud.fields.dtype[name], _ascii(re.sub(r"\s+", "_", kept))
            if self.is_pcd or kind.hasobject:
                layout.append((kept, kind))
                self._columns.append((kept, name, ...))
                continue
            if kind.kind in "SU":
                self._words[kept] = np.union1d(np.zeros(1, kind), cloud.fields[name])
                layout.append((kept, np.min_scalar_type(len(self._words[kept]))))
                self._columns.append((kept, name, ...))
                continue
            scalar = self._ply_type(name, cloud.fields[name])
            for part in np.ndindex(kind.shape):
                layout.append(("_".join([kept, *map(str, part)]), scalar))
                self._columns.append((layout[-1][0], name, (..., *part)))
        self.dtype = np.dtype([*layout, (CLASS_FIELD, "u1"), (CONFIDENCE_FIELD, "<f4")])

    def _ply_type(self, name: str, values: np.ndarray) -> np.dtype:
        """The smallest of PLY's types that holds the values exactly."""
        kind = values.dtype
        if (
            kind.kind in "iu"
            and kind.itemsize == 8
            and max(-int(values.min(initial=0)), int(values.max(initial=0))) <= 2**53
        ):
            return np.dtype("<f8")
        if kind.kind not in "biuf" or kind.itemsize > (8 if kind.kind == "f" else 4):
            raise InputError(f"{self.source.path}: PLY cannot hold its {kind} field {name!r}; save it as PCD")
        return np.promote_types(kind, "f4" if kind.kind == "f" else "u1" if kind.kind == "b" else kind)

    def label(self, records: np.ndarray, classes: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        labelled = np.empty(len(records), self.dtype)
        for target, name, part in self._columns:
            values = records[name][part]
            labelled[target] = self._words[target].searchsorted(values) if target in self._words else values
        labelled[CLASS_FIELD], labelled[CONFIDENCE_FIELD] = classes, confidence * CONFIDENCE_STEP
        return labelled

    def write(self, path: Path, chunks: Iterable[np.ndarray]) -> None:
        with path.open("wb") as file:
            if self.is_pcd:
                file.write(self._pcd_header().encode())
                file.writelines(chunk.view(np.uint8).data for chunk in chunks)
            else:
                self._write_ply(file, chunks)

    def _pcd_header(self) -> str:
        names = self.dtype.names or ()
        kinds = [self.dtype[name] for name in names]
        lines = {
            "VERSION": ["0.7"],
            "FIELDS": names,
            "SIZE": [kind.base.itemsize for kind in kinds],
            "TYPE": [kind.base.kind.upper() for kind in kinds],
            "COUNT": [kind.itemsize // kind.base.itemsize for kind in kinds],
            "WIDTH": [self.metadata["width"]],
            "HEIGHT": [self.metadata["height"]],
            "VIEWPOINT": [
                np.format_float_positional(value, trim="-") for value in self.metadata["viewpoint"]
            ],
            "POINTS": [self.source.count],
            "DATA": ["binary"],
        }
        return "".join(f"{key} {' '.join(map(str, values))}\n" for key, values in lines.items())

    def _write_ply(self, file: BinaryIO, chunks: Iterable[np.ndarray]) -> None:
        from plyfile import PlyData, PlyElement, PlyListProperty

        old = self.metadata.get("ply") or PlyData([PlyElement.describe(np.empty(0, self.dtype), "vertex")])
        lists = [entry for entry in old["vertex"].properties if isinstance(entry, PlyListProperty)]
        types = (
            {entry.name: entry.len_dtype for entry in lists},
            {entry.name: entry.val_dtype for entry in lists},
        )

        def vertices(records: np.ndarray) -> PlyElement:
            return PlyElement.describe(records, "vertex", *types, comments=old["vertex"].comments)

        # plyfile writes whole files, so it is given a stand-in for the header and a file for each chunk.
        whole = vertices(np.broadcast_to(np.zeros(1, self.dtype), self.source.count))
        elements = [whole if element.name == "vertex" else element for element in old]
        comments = old.comments + [
            f"{name} {number} = {_ascii(word)}"
            for name, words in self._words.items()
            for number, word in enumerate(words[1:].tolist(), 1)
        ]
        file.write(f"{PlyData(elements, False, '<', comments, old.obj_info).header}\n".encode())
        for element in elements:
            for part in map(vertices, chunks) if element is whole else [element]:
                buffer, alone = io.BytesIO(), PlyData([part], False, "<")
                alone.write(buffer)
                file.write(buffer.getbuffer()[len(alone.header) + 1 :])


def _ascii(text: str | bytes) -> str:
    """Headers are ASCII, so other characters are written as in a URL."""
    return quote(text, safe=" " + string.punctuation.replace("%", ""))
