"""Writing pictures as an MP4 file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.atomic import atomic_file

# MPEG-4 is the one MP4 codec in every OpenCV build.
CODEC = "mp4v"


@contextmanager
def write_video(path: Path, fps: float = 10.0) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that adds a BGR picture. Every picture is fitted to the first one's size."""
    writer, size, count = cv2.VideoWriter(), (0, 0), 0

    def add(picture: np.ndarray) -> None:
        nonlocal size, count
        if not writer.isOpened():
            size = (picture.shape[1] // 2 * 2, picture.shape[0] // 2 * 2)
            if not writer.open(str(staged), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*CODEC), fps, size):
                raise InputError(f"{path}: this OpenCV cannot write MP4 video")
        writer.write(picture if picture.shape[1::-1] == size else cv2.resize(picture, size))
        count += 1

    with atomic_file(path) as staged:
        try:
            yield add
        finally:
            writer.release()
        # OpenCV reports no failed write.
        if count and cv2.VideoCapture(str(staged)).get(cv2.CAP_PROP_FRAME_COUNT) != count:
            raise OSError(f"{path.name}: the video was cut short")
