import cv2
import numpy as np
import pytest

from rail_bev_ros.io.images import compress_pixels, decompress_pixels, read_image, unpack_pixels

GREY = np.linspace(0, 220, 96).astype(np.uint8).reshape(8, 12)
COLOUR = np.dstack([GREY, GREY // 2, GREY // 3])
BITS = pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])


def deepened(image, bits):
    return image.astype(np.uint16) << (bits - 8)


@BITS
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("name", "image"), [("mono", GREY), ("bayer_rggb", GREY), ("rgb", COLOUR), ("bgr", COLOUR)]
)
def test_16_bits_give_the_same_picture_however_many_are_used(name, image, order, bits):
    data = deepened(image, bits).astype(f"{order}u2").view(np.uint8).ravel()
    expected = unpack_pixels(image.ravel(), f"{name}8", 12, 8, 0, False)
    np.testing.assert_array_equal(unpack_pixels(data, f"{name}16", 12, 8, 0, order == ">"), expected)


def test_full_opacity_does_not_darken_12_bits():
    data = np.dstack([deepened(COLOUR, 12), np.full(GREY.shape, 65535, np.uint16)]).view(np.uint8).ravel()
    np.testing.assert_array_equal(unpack_pixels(data, "bgra16", 12, 8, 0, False), COLOUR)


@BITS
def test_16_bit_files_are_scaled_alike(tmp_path, bits):
    np.testing.assert_array_equal(decompress_pixels(compress_pixels(deepened(COLOUR, bits), ".png")), COLOUR)
    for name in ("a.png", "a.tif"):
        cv2.imwrite(str(tmp_path / name), deepened(GREY, bits))
        np.testing.assert_array_equal(read_image(tmp_path / name), np.dstack([GREY] * 3))
