"""The report that `rail-bev detect` writes. It needs no labels."""

import math
from pathlib import Path

import cv2
import numpy as np

from rail_bev_ros.evaluation.run_log import KINDS, Event, RunLog
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.io.report import Cell, Chart, Picture, Section, Table, write_report
from rail_bev_ros.onboard.results import Perception, Status
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.viz.banner import figures
from rail_bev_ros.viz.dashboard import dashboard

SHORTEST_RUN_M = 1.0  # Less is the noise of a train at rest.
MEANINGS = {
    "brake": "the level reached brake",
    "blocked": "the line was blocked, with no call to brake",
    "warning": "something was heading into the gauge",
}
SHADES = {"warning": "#f7d774", "blocked": "#f5b183", "brake": "#ee8f8f"}


def event_picture(settings: OnboardSettings, frame: Frame, result: Perception) -> bytes:
    picture = dashboard(frame, result, settings)
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 60])[1].tobytes()


def write_run_report(path: Path, source: str, log: RunLog) -> None:
    log.end_event()
    states = ", ".join(f"{count:,} {state}" for state, count in log.states.most_common())
    lasting = f" over {log.elapsed_s:,.1f} s" if log.elapsed_s else ""
    summary = f"{_count(log.frames, 'frame')}{lasting}: {states}. {_count(log.kinds.total(), 'event')}."
    if log.too_fast:
        summary += f" In {_count(log.too_fast, 'frame')} the train could not stop within the clear distance."
    course = _status(log.last.status) if log.frames == 1 and log.last else _course(log)
    write_report(path, f"Rail-BEV run: {source}", summary, [course, _causes(log), _alarms(log), _events(log)])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _status(status: Status) -> Section:
    stopping = "unknown" if status.stopping_m is None else f"{status.stopping_m:.1f} m"
    cells = {"state": status.state, "clear_m": f"{status.clear_m:.1f} m", "stopping distance": stopping}
    cells |= {**figures(status), "reason": status.reason}
    return Section("The frame", tables=[Table(list(cells), [list(cells.values())])])


def _course(log: RunLog) -> Section:
    timeline = log.timeline
    column, axis = ("time_s", "seconds") if log.elapsed_s else ("frame", "frame")
    x = timeline.least(column)
    ends = np.append(x[1:], max(timeline.greatest(column)[-1], 2 * x[-1] - x[-2]))
    bands = {}
    for index, kind in enumerate(KINDS):
        inside = timeline.greatest("gravity") == index
        edges = np.flatnonzero(np.diff(inside, prepend=False, append=False)).reshape(-1, 2)
        if len(edges):
            bands[kind] = (SHADES[kind], [(x[first], ends[last - 1]) for first, last in edges])
    distances = {"clear_m": timeline.least("clear_m"), "stopping distance": timeline.greatest("stopping_m")}
    speed, reversing = 3.6 * timeline.greatest("speed_mps"), timeline.greatest("reversing") > 0
    speeds = {
        "permitted speed": 3.6 * timeline.least("permitted_mps"),
        "speed": np.where(reversing, np.nan, speed),
        "speed, reversing": np.where(reversing, speed, np.nan),
    }
    notes = ["The train can stop within what it sees while its stopping distance is below clear_m."]
    if unknown := log.frames - log.frames_with_speed:
        notes.append(f"In {_count(unknown, 'frame')} the speed is unknown, and so is the stopping distance.")
    if timeline.rows_per_group > 1:
        notes.append(f"Each point is the worst of {timeline.rows_per_group:,} frames.")
    charts = [
        Chart(
            title,
            axis,
            unit,
            {name: (x, y) for name, y in lines.items() if np.isfinite(y).any()},
            bands,
            wide=True,
        )
        for title, unit, lines in (("Distance", "m", distances), ("Speed", "km/h", speeds))
    ]
    return Section("Clear distance and speed", " ".join(notes), charts=charts)


def _causes(log: RunLog) -> Section:
    rows: list[list[Cell]] = [
        [cause, count, f"{count / log.frames:.1%}"] for cause, count in log.causes.most_common()
    ]
    return Section("Why the view ended", tables=[Table(["what ended clear_m", "frames", "share"], rows)])


def _alarms(log: RunLog) -> Section:
    moved = log.distance_m >= SHORTEST_RUN_M
    if moved:
        text = f"The train ran {log.distance_m:,.0f} m."
        if log.frames_with_speed < log.frames:
            text += (
                f" That covers the {log.frames_with_speed:,} of {log.frames:,} frames whose speed is known,"
                " and the rates count only the events in those."
            )
        text += " A run of under a kilometre gives only a rough rate." * (log.distance_m < 1000)
    elif log.frames_with_speed > 1 and log.elapsed_s:
        text = "The train did not move while its speed was known, so there is no rate per kilometre."
    else:
        text = "No distance is known, so there is no rate per kilometre. That needs a sequence with a speed."
    counts = [(kind, MEANINGS[kind], log.kinds[kind], log.measured_kinds[kind]) for kind in reversed(KINDS)]
    counts.append(("all", "", log.kinds.total(), log.measured_kinds.total()))
    rows: list[list[Cell]] = [
        [kind, meaning, count, f"{1000 * measured / log.distance_m:,.2f}" if moved else "n/a"]
        for kind, meaning, count, measured in counts
    ]
    text += " Without labels, a true alarm cannot be told from a false one."
    return Section(
        "Alarms per kilometre", text, [Table(["kind", "at its gravest", "events", "per km"], rows)]
    )


def _events(log: RunLog) -> Section:
    text = "An event is a stretch of frames that are blocked or have a raised level."
    if not log.events:
        return Section("Events", f"{text} There was none.")
    events = sorted(log.events, key=lambda event: event.number)
    pictures = [
        Picture(f"Event {event.number}, {event.source}: {event.status.reason}", event.picture)
        for event in events
        if event.picture
    ]
    text += " The speed, the reason and the source are those of its first frame at its gravest."
    if len(events) < log.kinds.total():
        text += f" The gravest {len(events)} of {log.kinds.total():,} are listed; frames.jsonl has them all."
    if not log.draw:
        text += " There are no pictures, because of --no-render."
    elif len(pictures) < len(events):
        text += f" The gravest {len(pictures)} have a picture."
    header = ["event", "kind", "when", "frames", "nearest", "speed", "reason", "source"]
    return Section("Events", text, [Table(header, [_row(event, log) for event in events])], pictures)


def _row(event: Event, log: RunLog) -> list[Cell]:
    return [
        event.number,
        event.kind,
        f"{event.start_s:.1f} to {event.end_s:.1f} s" if log.elapsed_s else f"frame {event.first_frame:,}",
        event.frames,
        f"{event.nearest_m:.1f} m" if math.isfinite(event.nearest_m) else "n/a",
        figures(event.status)["speed"],
        event.status.reason,
        event.source,
    ]
