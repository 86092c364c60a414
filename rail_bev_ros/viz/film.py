"""The pictures of a run, drawn and encoded on a thread while the next frame is processed."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.io.images import compress_pixels
from rail_bev_ros.onboard.results import Perception
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.viz.birds_eye import choose_reach
from rail_bev_ros.viz.dashboard import dashboard
from rail_bev_ros.viz.video import write_video


@contextmanager
def write_film(
    path: Path, settings: OnboardSettings, fps: float = 10.0
) -> Iterator[Callable[[Frame, Perception], None]]:
    """Yield a function that adds a frame to an `.mp4`, or writes it as the picture that `path` names."""
    reach_m = 0
    with ExitStack() as stack:
        add_picture = stack.enter_context(write_video(path, fps)) if path.suffix == ".mp4" else None
        thread = stack.enter_context(ThreadPoolExecutor(1))
        drawing: Future[None] = thread.submit(lambda: None)

        def draw(frame: Frame, perception: Perception) -> None:
            nonlocal reach_m
            reach_m = max(reach_m, choose_reach(frame.points, perception))  # Only growing, it cannot flicker.
            picture = dashboard(frame, perception, settings, reach_m)
            if add_picture:
                add_picture(picture)
            else:
                compress_pixels(picture, path.suffix).tofile(path)

        def add(frame: Frame, perception: Perception) -> None:
            nonlocal drawing
            drawing.result()
            drawing = thread.submit(draw, frame, perception)

        yield add
        drawing.result()
