"""The segmentation node's jobs: asked for on one thread, run one at a time on another. Needs no ROS."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.faults import blame
from rail_bev_ros.mapping.build import build_map
from rail_bev_ros.mapping.export.preview import Preview
from rail_bev_ros.mapping.export.summary import headline
from rail_bev_ros.mapping.features import LineMap
from rail_bev_ros.mapping.segment import segment_files
from rail_bev_ros.mapping.settings import MapSettings, SegmentSettings
from rail_bev_ros.mapping.tiling.jobs import Cancelled
from rail_bev_ros.parameters import Parameter, Settings, override, parameters, setting

MOST_QUEUED = 100


class Places(Settings):
    input: tuple[str, ...] = setting((), "A bag, or one or more clouds or folders of them")
    output_dir: str = setting("", "Folder for the results. A job resumes in the same one")
    map_frame: str = setting("map", "The frame of ~/map and ~/map_markers")


class Request(NamedTuple):
    """Everything that the node's parameters say."""

    places: Places
    settings: MapSettings

    @classmethod
    def from_parameters(cls, values: Mapping[str, Any]) -> "Request":
        """Empty text leaves a setting at its default. The network's settings need no `segment.` prefix."""
        rest = {name: value for name, value in values.items() if value != ""}
        if isinstance(rest.get("input"), str):
            rest["input"] = [rest["input"]]

        def take(defaults: Any) -> Any:
            return override(defaults, {p.name: rest.pop(p.name, None) for p in parameters(defaults)})

        places, segment = take(Places()), take(SegmentSettings())
        return cls(places, override(MapSettings(segment), rest))

    def parameters(self) -> Iterator[Parameter]:
        for entry in (*parameters(self.places), *parameters(self.settings)):
            yield entry._replace(name=entry.name.removeprefix("segment."))


class JobState(NamedTuple):
    """`state` is idle, queued, running, done, failed or cancelled. `progress` is a stage's, 0 to 1."""

    state: str
    job: str = ""
    detail: str = ""
    progress: float = 0.0
    queued: int = 0

    def __str__(self) -> str:
        detail = f"{self.detail} {self.progress:.0%}" if self.state == "running" else self.detail
        more = f" ({self.queued} more queued)" if self.queued else ""
        return ": ".join(filter(None, [self.state, self.job, detail])) + more


class JobQueue:
    """`show` gets each finished job's preview, its map if it built one, and the frame to show them in."""

    def __init__(self, show: Callable[[Preview, LineMap | None, str], None]) -> None:
        self._show = show
        self._waiting: deque[tuple[str, bool, Request]] = deque()
        self._state, self._count, self._cancel = JobState("idle"), 0, False
        self._news = threading.Condition()

    @property
    def state(self) -> JobState:
        with self._news:
            if self._waiting and self._state.state != "running":
                return JobState("queued", self._waiting[0][0], queued=len(self._waiting) - 1)
            return self._state._replace(queued=len(self._waiting))

    def submit(self, request: Request, mapping: bool) -> str:
        """Queue a job, or refuse one that plainly cannot run."""
        for name in ("input", "output_dir"):
            if not getattr(request.places, name):
                raise InputError(f"set the parameter {name} first")
        for path in _inputs(request):
            with blame(path):
                path.stat()
        with self._news:
            if len(self._waiting) >= MOST_QUEUED:
                raise InputError(f"{MOST_QUEUED} jobs are queued already")
            self._count += 1
            name = f"job {self._count} ({'build_map' if mapping else 'segment'})"
            self._waiting.append((name, mapping, request))
            self._news.notify()
        return f"queued {name}"

    def cancel(self) -> str:
        """Stop the running job at its next step, and forget those that wait."""
        with self._news:
            names = [name for name, *_ in self._waiting]
            self._waiting.clear()
            if self._state.state == "running":
                self._cancel, names = True, [self._state.job, *names]
            elif names:
                self._state = JobState("cancelled", names[-1])
            else:
                raise InputError("no job to cancel")
        return f"cancelling {', '.join(names)}"

    def run_next(self, stopping: Callable[[], bool], wait_s: float) -> JobState | None:
        """Run the next job, if one comes within `wait_s`, and return how it ended."""
        with self._news:
            if not self._news.wait_for(lambda: self._waiting, wait_s):
                return None
            name, mapping, request = self._waiting.popleft()
            self._state, self._cancel = JobState("running", name, "Starting"), False
        try:
            with blame(name):
                ending = self._run(request, mapping, lambda: self._cancel or stopping())
        except InputError as error:
            ending = "failed", str(error).removeprefix(f"{name}: ")
        self._state = JobState(ending[0], name, ending[1], float(ending[0] == "done"))
        return self._state

    def _run(self, request: Request, mapping: bool, cancelled: Callable[[], bool]) -> tuple[str, str]:
        def progress(stage: str, fraction: float) -> None:
            self._state = self._state._replace(detail=stage, progress=fraction)

        inputs, out, line = _inputs(request), Path(request.places.output_dir).expanduser(), None
        try:
            if mapping:
                built = build_map(inputs, out, request.settings, progress, cancelled)
                result, line = built.segmented, built.line
            else:
                result = segment_files(inputs, out, request.settings.segment, progress, cancelled)
        except Cancelled:
            return "cancelled", "the same job resumes where this one stopped"
        notes = list(result.failures)
        if result.points:
            self._show(result.preview, line, request.places.map_frame)
            origin = ", ".join(f"{value:.3f}" for value in result.preview.origin)
            summary = f"{result.points:,} points in {out}, shown about ({origin})."
            notes.append(f"{summary} {headline(line)}" if line else summary)
        return "failed" if result.failures else "done", "; ".join(notes)


def _inputs(request: Request) -> list[Path]:
    return [Path(path).expanduser() for path in request.places.input]
