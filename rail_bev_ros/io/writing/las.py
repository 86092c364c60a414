"""Writing a LAS or LAZ file again with a class for every point, and nothing lost."""

import io
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import laspy
import lazrs
import numba
import numpy as np
from laspy.vlrs.vlrlist import VLRList

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.formats.las_stream import LasStream
from rail_bev_ros.io.writing.fields import CLASS_FIELD, CONFIDENCE_FIELD, CONFIDENCE_STEP, kept_fields
from rail_bev_ros.io.writing.las_header import declare_crs

SOURCE_FIELD = "source_classification"
# Point formats 0 to 5 hold only classes 0 to 31.
UPGRADES = {0: 6, 1: 6, 2: 7, 3: 7, 4: 9, 5: 10}
# Codes from 64 up are user-defined; a class with any other name is 1, unclassified.
ASPRS_CODES = {
    "ground": 2,
    "vegetation": 5,
    "building": 6,
    "rail": 10,
    "wire": 14,
    "pole": 15,
    "signalling": 64,
    "fence": 65,
    "installation": 66,
    "passing": 67,
}
WAVEFORM_RECORD_ID = 65535
EVLR_HEADER_BYTES = 60
ADDED = (
    laspy.ExtraBytesParams(CLASS_FIELD, "u1", "Railway class"),
    # One scaled byte compresses to a fraction of a float's size, in a fraction of its time.
    laspy.ExtraBytesParams(
        CONFIDENCE_FIELD, "u1", "Confidence in rail_class", np.zeros(1), np.array([CONFIDENCE_STEP])
    ),
    laspy.ExtraBytesParams(SOURCE_FIELD, "u1", "Classification of the input"),
)


class LabelledLas:
    """The labelled form of a LAS stream. `class_names` maps each `rail_class` value to its name."""

    def __init__(self, source: LasStream, class_names: Mapping[int, str]) -> None:
        self.source = source
        old = source.header.point_format
        added = [dimension.name for dimension in ADDED]
        self.kept = kept_fields(list(old.extra_dimension_names), added)
        # On a second run the first run's record of the input's codes is the one worth keeping.
        relabelled = SOURCE_FIELD in source.names and SOURCE_FIELD not in self.kept
        self.header = self._labelled_header()
        self.dtype = self.header.point_format.dtype()
        pairs = {name: name for name in source.names if name in self.dtype.names and name not in added}
        pairs |= self.kept | ({SOURCE_FIELD: SOURCE_FIELD} if relabelled else {})
        self._bytes = np.concatenate(
            [_byte_pairs(old.dtype(), name, self.dtype, target) for name, target in pairs.items()]
        )
        self._flags = (old.id in UPGRADES, not relabelled)
        self._codes = np.ones(256, np.uint8)
        for value, name in class_names.items():
            self._codes[value] = ASPRS_CODES.get(name.lower(), 1)

    def _labelled_header(self) -> laspy.LasHeader:
        old = self.source.header
        header = deepcopy(old)
        layout = laspy.PointFormat(UPGRADES.get(old.point_format.id, old.point_format.id))
        extras = old.point_format.extra_dimensions
        layout.dimensions += [d._replace(name=self.kept[d.name]) for d in extras if d.name in self.kept]
        for dimension in ADDED:
            layout.add_extra_dimension(dimension)
        header.set_version_and_point_format(max(old.version, laspy.header.Version(1, 4)), layout)
        # COPC's index points at byte ranges, which no longer exist.
        header.vlrs[:] = [vlr for vlr in header.vlrs if vlr.user_id != "copc"]
        header.evlrs = VLRList(vlr for vlr in old.evlrs or self._waveforms() if vlr.user_id != "copc")
        declare_crs(header, self.source.georeference.crs)
        return header

    def _waveforms(self) -> VLRList:
        """The one record that LAS 1.3 keeps after its points."""
        start = self.source.header.start_of_waveform_data_packet_record
        if not 0 < start <= self.source.path.stat().st_size - EVLR_HEADER_BYTES:
            return VLRList()
        with self.source.path.open("rb") as file:
            file.seek(start)
            return VLRList.read_from(file, 1, extended=True)

    def label(self, records: np.ndarray, classes: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        """Output records; `classes` and `confidence` (in steps) are (N,) uint8. Safe on many threads."""
        labelled = np.zeros(len(records), self.dtype)
        old, new = (array.view(np.uint8).reshape(len(array), -1) for array in (records, labelled))
        _repack(old, new, self._bytes, *self._flags, classes, confidence, self._codes)
        return labelled

    def write(self, path: Path, chunks: Iterable[np.ndarray]) -> None:
        old = self.source.header
        with _Destination(path, "w+") as raw:
            try:
                file = io.BufferedRandom(raw)
                compress = path.suffix.lower() == ".laz"
                writer = laspy.LasWriter(file, self.header, compress, encoding_errors="replace")
                # No point moves, so the input's statistics hold; recounting them would cost as much as LAZ.
                for records in self._compressible(chunks) if compress else chunks:
                    writer.point_writer.write_points(
                        laspy.PackedPointRecord(records, self.header.point_format)
                    )
                header = writer.header
                header.point_count, header.mins, header.maxs = old.point_count, old.mins, old.maxs
                header.number_of_points_by_return = old.number_of_points_by_return
                header.min_gps_time, header.max_gps_time = old.min_gps_time, old.max_gps_time
                self._restore_descriptions(header)
                writer.write_evlrs(self.header.evlrs)
                header.start_of_waveform_data_packet_record = self._waveform_start(header.start_of_first_evlr)
                writer.close()
            except lazrs.LazrsError as error:
                raise (raw.error or OSError(f"{path}: {error}")) from error

    def _compressible(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """lazrs 0.8 garbles waveform fields when it compresses points of several scanner channels."""
        channels: set[int] = set()
        for records in chunks:
            if self.header.point_format.has_waveform_packet:
                channels.update(np.unique(records["classification_flags"] & 48).tolist())
            if len(channels) > 1:
                raise InputError(
                    f"{self.source.path}: waveforms of several scanner channels cannot be written as LAZ "
                    "without loss; convert it to .las first"
                )
            yield records

    def _restore_descriptions(self, header: laspy.LasHeader) -> None:
        """laspy rebuilds the extra dimensions' record without their no-data values and ranges."""
        originals = {
            self.kept.get(struct.format_name()): struct
            for vlr in self.source.header.vlrs.get("ExtraBytesVlr")
            for struct in vlr.extra_bytes_structs
        }
        structs = header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
        for index, struct in enumerate(structs):
            if original := originals.get(struct.format_name()):
                structs[index] = type(original).from_buffer_copy(original)
                structs[index].name = struct.name
            elif struct.data_type:
                struct.options &= ~(struct.MIN_BIT_MASK | struct.MAX_BIT_MASK)

    def _waveform_start(self, position: int) -> int:
        for vlr in self.header.evlrs:
            if vlr.record_id == WAVEFORM_RECORD_ID:
                return position
            position += EVLR_HEADER_BYTES + len(vlr.record_data_bytes())
        return 0


class _Destination(io.FileIO):
    """Remembers why a write failed: lazrs reports only that it did."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.error = error
            raise


def _byte_pairs(old: Any, name: str, new: Any, target: str) -> np.ndarray:
    """(B, 2): where each byte of a field lies in the old record, and in the new."""
    return np.arange(new[target].itemsize)[:, None] + [old.fields[name][1], new.fields[target][1]]


@numba.njit(cache=True, nogil=True)
def _repack(
    old: np.ndarray,
    new: np.ndarray,
    pairs: np.ndarray,
    upgrade: bool,
    record_source: bool,
    classes: np.ndarray,
    confidence: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Fill the byte rows `new` from `old`. Byte positions are those of the LAS 1.4 specification."""
    last = new.shape[1] - 1
    for i in range(len(old)):
        row, out = old[i], new[i]
        for j in range(len(pairs)):
            out[np.uintp(pairs[j, 1])] = row[np.uintp(pairs[j, 0])]
        code = row[16]
        if upgrade:
            out[14] = (row[14] & 7) | ((row[14] & 56) << 1)  # return number, number of returns
            out[15] = (row[15] >> 5) | (row[14] & 192)  # synthetic, key, withheld; direction, edge
            angle = int(np.rint(np.int8(row[16]) / 0.006))
            out[18], out[19] = angle & 255, (angle >> 8) & 255
            code = np.uint8(row[15] & 31)
        if record_source:
            out[last] = code
        out[16], out[last - 2], out[last - 1] = codes[classes[i]], classes[i], confidence[i]
