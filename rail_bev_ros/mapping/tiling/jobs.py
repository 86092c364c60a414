"""What long jobs share: progress, cancelling, a work folder that survives a kill, and read-ahead."""

import hashlib
import json
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.faults import writing

FORMAT_VERSION = 1
Progress = Callable[[str, float], None]


class Cancelled(Exception):
    """The job was asked to stop. Starting it again resumes it."""


@dataclass(frozen=True)
class Job:
    """`work` keeps what a resumed job can reuse; `scratch` is emptied however the job ends."""

    work: Path
    progress: Progress | None = None
    cancelled: Callable[[], bool] | None = None

    @property
    def scratch(self) -> Path:
        return self.work / "scratch"

    def report(self, stage: str, done: float, total: float) -> None:
        """Publish progress, and stop here if the job has been cancelled."""
        if self.progress:
            self.progress(stage, done / total if total else 1.0)
        if self.cancelled and self.cancelled():
            raise Cancelled

    def tally(self, stage: str, total: float, done: float = 0) -> Callable[[float], None]:
        """A function that adds to the work done in `stage`, and reports it."""

        def advance(amount: float) -> None:
            nonlocal done
            done += amount
            self.report(stage, min(done, total), total)

        return advance


@contextmanager
def open_job(
    inputs: Sequence[Path],
    out: Path,
    progress: Progress | None = None,
    cancelled: Callable[[], bool] | None = None,
) -> Iterator[Job]:
    """Work in a hidden folder of `out`, which is removed unless the job leaves something to resume."""
    job = Job(
        out / f".rail-bev-{digest(sorted(str(path.resolve()) for path in inputs))}", progress, cancelled
    )
    marker = job.work / "job.json"
    if marker.exists() and json.loads(marker.read_text() or "{}").get("format", 0) > FORMAT_VERSION:
        raise InputError(f"{job.work}: left by a newer rail-bev; finish the job with that, or delete this")
    resumable = True
    try:
        with writing(job.work):
            shutil.rmtree(job.scratch, ignore_errors=True)
            job.scratch.mkdir(parents=True)
            marker.write_text(json.dumps({"format": FORMAT_VERSION}))
            yield job
        resumable = False
    finally:
        shutil.rmtree(job.scratch, ignore_errors=True)
        if not resumable or all(path == marker for path in job.work.glob("*")):
            shutil.rmtree(job.work, ignore_errors=True)


def digest(*parts: object) -> str:
    """A short name for everything that a stored result depends on."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def fingerprint(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns


def in_background[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 2
) -> Iterator[Result]:
    """`map` in order, with `ahead` calls running on threads while the caller uses a result.

    The calls must be independent. `onboard.recordings.read_ahead` is for an iterator that does the work
    itself, as a bag's reader does, and so can have only one thread.
    """
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(ahead) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
