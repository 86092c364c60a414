"""Turning whatever a library raises on a damaged input or a full disk into one line for the user."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rail_bev_ros.errors import InputError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TRIAL_BYTES = 1 << 22  # More than a writer frees when it rolls its last step back.


@contextmanager
def blame(source: object, expected: str = "") -> Iterator[None]:
    """Re-raise any failure as an InputError that names `source`, and what it was `expected` to be.

    The format libraries share no exception type: damaged bytes surface as anything from KeyError to
    struct.error.
    """
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(source)):
            raise
        raise InputError(f"{source}: {error}") from error
    except ImportError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{source}: {error.strerror}") from error
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        if isinstance(error, KeyError):
            cause = f"{cause} is missing"
        raise InputError(
            f"{source}: not {expected}: {cause}" if expected else f"{source}: {cause}"
        ) from error


class DiskFull(InputError):
    def __init__(self, path: Path, cause: OSError) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: the disk is full ({self.cause.strerror}); free some space and run again"


@contextmanager
def writing(folder: Path, shown: Path | None = None) -> Iterator[None]:
    """Re-raise a failure for lack of room as DiskFull. It names the last file written, as if in `shown`.

    PyTorch, NumPy, GDAL, SQLite and FFmpeg each hide the system's error behind their own. So after any
    failure the disk itself is asked, by a trial write.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, DiskFull) and error.path.is_relative_to(folder):
            last, cause = error.path, error.cause
        elif isinstance(error, InputError):
            raise
        else:
            files = filter(Path.is_file, folder.rglob("*"))
            last = max(files, key=lambda file: file.stat().st_mtime_ns, default=folder)
            if not (refusal := _no_room(error) or _trial_write(folder, last)):
                raise
            cause = refusal
        raise DiskFull((shown or folder) / last.relative_to(folder), cause) from cause


def _no_room(error: Exception) -> OSError | None:
    return error if isinstance(error, OSError) and error.errno in NO_ROOM else None


def _trial_write(folder: Path, last: Path) -> OSError | None:
    """The refusal, if a file like the `last` one could not grow."""
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.seek(last.stat().st_size)
            trial.write(bytes(_TRIAL_BYTES))
    except OSError as error:
        return _no_room(error)
    return None
