"""Camera pixels in any usual encoding, as (H, W, 3) uint8 BGR."""

import io
import warnings
from pathlib import Path

import cv2
import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.limits import MAX_IMAGE_PIXELS, check_limit

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
SENSOR_BITS = (8, 10, 12, 14, 16)

# OpenCV names a Bayer pattern by its second row, so ROS's names look swapped beside them.
_COLOURS = {
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    "mono": (1, cv2.COLOR_GRAY2BGR),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2BGR),
}
# Encoding: channels, bytes per channel, conversion.
ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **{f"{name}{8 * size}": (n, size, code) for name, (n, code) in _COLOURS.items() for size in (1, 2)},
    **dict.fromkeys(("yuv422", "uyvy"), (2, 1, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, 1, cv2.COLOR_YUV2BGR_YUY2)),
    "nv12": (1, 1, cv2.COLOR_YUV2BGR_NV12),
    "nv21": (1, 1, cv2.COLOR_YUV2BGR_NV21),
    "8uc1": (1, 1, cv2.COLOR_GRAY2BGR),
    "8uc3": (3, 1, None),
    "8uc4": (4, 1, cv2.COLOR_BGRA2BGR),
    # 16UC1 is left out: it holds depths.
    "16uc3": (3, 2, None),
    "16uc4": (4, 2, cv2.COLOR_BGRA2BGR),
}


def unpack_pixels(
    data: np.ndarray, encoding: str, width: int, height: int, step: int, big_endian: bool
) -> np.ndarray:
    """Convert raw bytes with `step` of them to a row. Unpadded `bgr8` comes back as a view."""
    if encoding.lower() not in ENCODINGS:
        raise InputError(
            f"encoding {encoding!r} is not supported; use RGB, BGR, mono, Bayer, YUV 4:2:2 or NV12"
        )
    channels, size, conversion = ENCODINGS[encoding.lower()]
    check_limit(width * height, MAX_IMAGE_PIXELS, "pixels")
    rows = height * 3 // 2 if encoding.lower().startswith("nv") else height
    row_bytes = width * channels * size
    step = step or row_bytes
    if not width * height or step < row_bytes or len(data) < (rows - 1) * step + row_bytes:
        raise InputError(
            f"{len(data):,} bytes with step {step} do not hold {width} x {height} {encoding} pixels"
        )
    kind = f"{'>' if big_endian else '<'}u{size}"
    pixels = _eight_bits(np.ndarray((rows, width, channels), kind, data, 0, (step, channels * size, size)))
    return np.ascontiguousarray(pixels) if conversion is None else cv2.cvtColor(pixels, conversion)


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    """The top eight of the bits in use. Cameras put 10, 12 or 14 bits into 16, and do not say how many."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind != "u" or pixels.itemsize != 2:
        raise InputError(f"pixels of {pixels.dtype} are not supported; use 8 or 16 bits")
    # A fourth channel is opacity, which may use all 16.
    used = int((pixels[..., :3] if pixels.ndim == 3 else pixels).max()).bit_length()
    depth = next(bits for bits in SENSOR_BITS if bits >= used)
    return np.right_shift(pixels, depth - 8, out=np.empty(pixels.shape, np.uint8), casting="unsafe")


def decompress_pixels(data: np.ndarray, description: str = "") -> np.ndarray:
    """Decode a JPEG or PNG. `description` is a CompressedImage's `format`."""
    from PIL import Image, UnidentifiedImageError

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data.data)) as header:
            check_limit(header.width * header.height, MAX_IMAGE_PIXELS, "pixels")
    except UnidentifiedImageError:
        raise InputError(
            f"not a JPEG or PNG image{f' (format {description!r})' if description else ''}"
        ) from None
    source, _, stored = description.lower().partition(";")
    mosaic = source.startswith("bayer") and source in ENCODINGS and "bgr" not in stored
    # A calibration describes the sensor's pixels, so an orientation tag must not turn them.
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(data, flags | (cv2.IMREAD_GRAYSCALE if mosaic else cv2.IMREAD_COLOR))
    if pixels is None:
        raise InputError("the image is damaged or cut short")
    pixels = _eight_bits(pixels)
    conversion = ENCODINGS[source][2] if mosaic else cv2.COLOR_RGB2BGR if "compressed rgb" in stored else None
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def read_image(path: Path) -> np.ndarray:
    with blame(path, "a readable image"):
        check_limit(Path(path).stat().st_size, 8 * MAX_IMAGE_PIXELS, "bytes")
        return decompress_pixels(np.fromfile(path, np.uint8))


def compress_pixels(image: np.ndarray, suffix: str = ".jpg") -> np.ndarray:
    """The bytes of a JPEG or PNG file."""
    return cv2.imencode(suffix, image)[1].reshape(-1)
