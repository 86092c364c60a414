"""What the onboard node says of its own health. Needs no ROS."""

from collections import deque
from collections.abc import Mapping
from statistics import median

from rail_bev_ros.nodes.findings import Finding, Level
from rail_bev_ros.nodes.onboard.frame_assembly import Gatherer
from rail_bev_ros.nodes.onboard.streams import Stream
from rail_bev_ros.onboard.results import Perception

RECENT_S = 5.0  # How long a loss or a drop keeps its warning up.
STATUS_VALUES = ("state", "clear_m", "stopping_m", "speed_mps", "permitted_mps", "level")
LOSS_ADVICE = "give its publisher the profile config/fastdds.xml, or make it reliable"


class Diagnosis:
    """Told of every result, and asked for its findings now and then."""

    def __init__(self, gatherer: Gatherer, odometry: Stream, first: Perception, stale_s: float) -> None:
        self._gatherer, self._odometry, self._stale_s = gatherer, odometry, stale_s
        self.result = first
        self._frames = 0
        self._timings: deque[tuple[float, Mapping[str, float]]] = deque(maxlen=50)
        self._counts: dict[str, tuple[int, float]] = {}

    def time_frame(self, timings_ms: Mapping[str, float], now: float) -> None:
        """`timings_ms` holds `latency`, from the cloud's arrival to its last output, beside its stages."""
        self._frames += 1
        self._timings.append((now, timings_ms))

    def findings(self, now: float) -> list[Finding]:
        lidars = [
            self._lidar(f"lidar {index + 1}" if index else "lidar", stream, now)
            for index, stream in enumerate(self._gatherer.lidars)
        ]
        return [self._clearance(), *lidars, self._camera(now), self._motion(now), self._timing(now)]

    def _clearance(self) -> Finding:
        status, warnings = self.result.status, self.result.warnings
        extent = "" if status.state == "unknown" else f", clear_m {status.clear_m:.0f}"
        notes = [f"{status.state}{extent}: {status.reason}"]
        notes += [warning for warning in warnings if warning not in status.reason]
        if status.level != "none":
            notes.append(f"level {status.level}")
        if status.reversing:
            notes.append("the train is reversing")
        if status.can_stop is False:
            notes.append(f"the train needs {status.stopping_m:.0f} m to stop")
        level = Level.WARN if status.state == "blocked" or len(notes) > 1 else Level.OK
        values = {name: getattr(status, name) for name in STATUS_VALUES}
        return Finding(
            "clearance", Level.ERROR if status.state == "unknown" else level, "; ".join(notes), values
        )

    def _lidar(self, name: str, stream: Stream, now: float) -> Finding:
        if stream.silent(now):
            return Finding(name, Level.ERROR, stream.silence("cloud", now), _traffic(stream, now))
        values = {**_traffic(stream, now), "delay_s": float(stream.delays.delay_s)}
        if stream.late:
            return Finding(name, Level.ERROR, f"{stream.topic}: {stream.late}", values)
        return Finding(name, *self._delivery(stream, now), values)

    def _camera(self, now: float) -> Finding:
        camera, offset = self._gatherer.camera, self._gatherer.pairing.offset_s
        values = {
            **_traffic(camera, now),
            "used": self.result.camera_used,
            "clock_offset_s": None if camera.silent(now) else offset,
        }
        if fault := next((text for text in self.result.warnings if text.startswith("camera")), ""):
            return Finding("camera", Level.WARN, fault, values)
        return self._optional("camera", "image", camera, now)._replace(values=values)

    def _motion(self, now: float) -> Finding:
        return self._optional("odometry", "odometry", self._odometry, now)

    def _optional(self, name: str, noun: str, stream: Stream, now: float) -> Finding:
        if stream.age_s(now) < self._stale_s:
            return Finding(name, *self._delivery(stream, now), _traffic(stream, now))
        if stream.latest or stream.publishers:
            return Finding(name, Level.WARN, stream.silence(noun, now), _traffic(stream, now))
        return Finding(name, Level.OK, f"optional; {stream.silence(noun, now)}", _traffic(stream, now))

    def _delivery(self, stream: Stream, now: float) -> tuple[Level, str]:
        if self._rose(stream.topic, stream.lost, now):
            return Level.WARN, f"{stream.lost} messages lost on {stream.topic}: {LOSS_ADVICE}"
        return Level.OK, f"receiving {stream.topic}: {stream.offer}"

    def _timing(self, now: float) -> Finding:
        recent = [(at, timings) for at, timings in self._timings if now - at < RECENT_S]
        dropped = self._gatherer.dropped
        values: dict[str, object] = {"processed": self._frames, "dropped": dropped}
        if not recent:
            return Finding("timing", Level.WARN, "no frames are being processed", values)
        span = recent[-1][0] - recent[0][0]
        values["rate_hz"] = (len(recent) - 1) / span if span else 0.0
        for stage in recent[-1][1]:
            values[f"{stage}_ms"] = median(timings[stage] for _, timings in recent if stage in timings)
        latency_ms = median(timings["latency"] for _, timings in recent)
        message = f"a frame takes {latency_ms:.0f} ms"
        if latency_ms > 1000 * self._stale_s / 2:
            return Finding("timing", Level.ERROR, f"{message}, over half of node.stale_s", values)
        if self._rose("dropped", dropped, now):
            return Finding("timing", Level.WARN, f"{message}; {dropped} dropped for newer ones", values)
        return Finding("timing", Level.OK, message, values)

    def _rose(self, name: str, count: int, now: float) -> bool:
        """Whether a counter has gone up lately."""
        if count > self._counts.setdefault(name, (0, -RECENT_S))[0]:
            self._counts[name] = (count, now)
        return now - self._counts[name][1] < RECENT_S


def _traffic(stream: Stream, now: float) -> dict[str, object]:
    return {
        "topic": stream.topic,
        "rate_hz": stream.rate_hz(now),
        "received": stream.received,
        "lost": stream.lost,
    }
