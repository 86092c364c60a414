"""Saving the messages of a sqlite3 bag file that was cut short, or that its recorder never closed."""

import os
import shutil
import sqlite3
import struct
from contextlib import closing, suppress
from pathlib import Path

HEADER = struct.Struct(">16sH10xI")  # The magic text, the size of a page, and the number of pages.


def is_unfinished(path: Path) -> bool:
    """Whether the file lacks pages, or has its last messages in a write-ahead log beside it."""
    page_bytes, pages = _pages(path)
    log = _log(path)
    return path.stat().st_size < page_bytes * pages or (log.exists() and log.stat().st_size > 0)


def recover(path: Path, folder: Path) -> Path:
    """A sound database in the empty `folder`, with every row up to the first that cannot be read."""
    damaged, sound = folder / "damaged.db3", folder / "recovered.db3"
    shutil.copyfile(path, damaged)
    if _log(path).exists():
        shutil.copyfile(_log(path), _log(damaged))
    # SQLite would fill a part of a page with zeros, and so invent the end of a message.
    page_bytes = _pages(path)[0]
    os.truncate(damaged, damaged.stat().st_size // page_bytes * page_bytes)
    with closing(sqlite3.connect(damaged)) as old, closing(sqlite3.connect(sound)) as new, new:
        old.execute("PRAGMA writable_schema = ON")  # Without it, a file that lacks pages is refused.
        for kind, name, definition in old.execute(
            "SELECT type, name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%'"
        ).fetchall():
            new.execute(definition)
            if kind == "table":
                _copy_rows(old, new, name)
    damaged.unlink()
    return sound


def _copy_rows(old: sqlite3.Connection, new: sqlite3.Connection, table: str) -> None:
    """One row to a query: a cursor reads ahead, and would lose the last good row with the first bad one."""
    query, last = f'SELECT rowid, * FROM "{table}" WHERE rowid > ? ORDER BY rowid LIMIT 1', -1
    while True:
        row = None
        with suppress(sqlite3.DatabaseError):
            row = old.execute(query, (last,)).fetchone()
        if row is None:
            return
        last, *values = row
        new.execute(f'INSERT INTO "{table}" VALUES ({", ".join("?" * len(values))})', values)


def _pages(path: Path) -> tuple[int, int]:
    with path.open("rb") as stream:
        magic, page_bytes, pages = HEADER.unpack(stream.read(HEADER.size).ljust(HEADER.size))
    if not magic.startswith(b"SQLite format"):
        raise sqlite3.DatabaseError("it has no SQLite header")
    return (1 << 16 if page_bytes == 1 else page_bytes), pages


def _log(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")
