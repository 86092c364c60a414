"""Turning whatever a reader raises on a damaged input into one line for the user."""

from collections.abc import Iterator
from contextlib import contextmanager

from rail_bev_ros.errors import InputError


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
