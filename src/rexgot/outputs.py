"""Writing a file whole or not at all, and holding it against other processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from rexgot.errors import InputError, first_line


@contextmanager
def holding(lock: Path, place: Path) -> Iterator[None]:
    """Hold `place` against other processes. The system releases the lock if this one dies."""
    held = FileLock(lock)
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        held.acquire(blocking=False)
    except Timeout:
        raise InputError(f"{place}: another run is using this; wait for it or choose another --out") from None
    except OSError as error:
        raise unwritable(place, error) from None
    try:
        yield
    finally:
        held.release()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which then replaces `path` whole or not at all."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("ab") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise unwritable(path, error) from None
    finally:
        if draft.exists():
            draft.unlink()


def write_atomically(path: Path, content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def unwritable(path: Path, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or first_line(error)
    return InputError(f"{path}: cannot write ({cause}); free some space or choose another place, and rerun")
