"""The owner of every output path: what may be written, and how it gets there whole or not at all.

A command calls `check_output` before it loads a model, and later writes with `replacing` or `write_atomically`.
"""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from rexgot.errors import InputError, first_line

_CHECKSUMS = ".rexgot-checksums"
_DRAFT = ".rexgot-draft"
_MARK_WITHIN = 2000
_NO_SPACE = re.compile(r"No space left on device|Disk quota exceeded|File too large|disk is full|not enough space on")


def check_output(
    path: Path, overwrite: bool = False, inputs: Iterable[str | Path | None] = (), flag: str = "--out"
) -> None:
    """Refuse a path that is one of `inputs` or cannot be written, or that exists unless `overwrite` is set."""
    try:
        if any(each and same_file(path, Path(each)) for each in inputs):
            raise InputError(f"{path}: is the input, or another file of this command; choose another {flag}")
        if path.exists():
            _check_replaceable(path, overwrite, flag)
        folder = next(each for each in _target(path).parents if each.exists())
    except OSError as error:
        raise unwritable(path, error) from None
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise InputError(f"{path}: cannot write in {folder}; choose another {flag}")


def _check_replaceable(path: Path, overwrite: bool, flag: str) -> None:
    if not path.is_file():
        kind = "folder" if path.is_dir() else "device or pipe"
        raise InputError(f"{path}: is a {kind}; choose another {flag}")
    if not overwrite:
        raise InputError(f"{path}: exists; choose another {flag}, or pass --overwrite to replace it")


def same_file(one: Path, other: Path) -> bool:
    """Whether two paths lead to one file, which need not exist yet."""
    with suppress(OSError):
        return one.samefile(other)
    return _target(one) == _target(other)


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
def holding_file(path: Path) -> Iterator[None]:
    """Hold one file against other processes, and leave no lock behind."""
    lock = path.with_name(f".rexgot-{_checksum(os.fsencode(path.name)).decode()[:16]}.lock")
    with holding(lock, path):
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()


@contextmanager
def replacing(path: Path, like: Path | None = None) -> Iterator[Path]:
    """Yields a draft to write, which then replaces `path` whole or not at all, and takes its mode.

    A new file takes the mode of `like`, if that is given.
    """
    draft = _target(path).with_name(f".rexgot-{secrets.token_hex(8)}.tmp")
    try:
        _create(draft, like=like if like and not path.exists() else path)
        yield draft
        _move(draft, path)
    except OSError as error:
        raise unwritable(path, error) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_atomically(path: Path, content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(_as_bytes(content))


class Partial:
    """A new file beside `out`, named `NAME.partial.SUFFIX` or `NAME.partial-2.SUFFIX`, for work that may stop early."""

    def __init__(self, out: Path, suffix: str | None = None) -> None:
        self._out = out
        for number in count(1):
            label = "partial" if number == 1 else f"partial-{number}"
            name = f"{out.stem}.{label}{suffix or out.suffix}"
            self.path = _target(out).with_name(name) if out.is_symlink() else out.with_name(name)
            with suppress(FileExistsError):
                _create(self.path, like=out)
                return

    def finish(self, overwrite: bool) -> None:
        """Make it `out`."""
        if self._out.exists() and not overwrite:
            raise InputError(f"{self._out}: appeared during the run, and is kept; the new rows are in {self.path}")
        try:
            _move(self.path, self._out)
        except OSError as error:
            raise InputError(f"{unwritable(self._out, error)}. The rows are in {self.path}") from None


def draft_of(folder: Path, marker: str) -> Path:
    """Where to build the replacement of a folder that has `marker`. Any other folder is its own draft."""
    return folder / _DRAFT if (folder / marker).exists() else folder


def adopt(draft: Path, folder: Path, outdated: Iterable[str] = ()) -> None:
    """Move a finished draft's files into `folder`, and delete the old ones that match `outdated`. Others stay."""
    if draft == folder:
        return
    with holding(folder / ".lock", folder):
        try:
            new = [path for path in draft.iterdir() if not path.name.startswith(".")]
            old = {path for pattern in outdated for path in folder.glob(pattern)}
            old -= {folder / path.name for path in new}
            for path in new:
                _move(path, folder / path.name)
            for path in old:
                path.unlink()
            shutil.rmtree(draft)
        except OSError as error:
            raise unwritable(folder, error) from None


def check_regenerable(path: Path, mark: str | None = None) -> None:
    """Refuse to replace `path`, unless `regenerate` wrote it and nobody has changed it since.

    `mark` is text near the start of every such file. It stands in for a checksum where the folder has lost its list.
    """
    check_output(path, overwrite=True, flag="folder")
    if not path.exists():
        return
    try:
        content = path.read_bytes()
        checksums = _noted_checksums(path)
    except OSError as error:
        raise unwritable(path, error) from None
    if _checksum(content) in checksums:
        return
    if not checksums and mark and mark.encode() in content[:_MARK_WITHIN]:
        return
    raise InputError(f"{path}: exists, and is not as rexgot wrote it; move it, or pass --overwrite to replace it")


def _noted_checksums(path: Path) -> set[bytes]:
    """The checksum of every version of `path` that `regenerate` has written."""
    listed = path.with_name(_CHECKSUMS)
    if not listed.exists():
        return set()
    checksums = set()
    for line in listed.read_bytes().splitlines():
        checksum, _, name = line.partition(b"  ")
        if name == os.fsencode(path.name):
            checksums.add(checksum)
    return checksums


def regenerate(path: Path, content: str | bytes, like: Path | None = None) -> None:
    """Write a file that is derived from others, such as a report, and note its checksum for `check_regenerable`.

    A new one is as private as the file `like`, whose text it shows.
    """
    with replacing(path, like) as draft:
        content = _as_bytes(content)
        draft.write_bytes(content)
        with path.with_name(_CHECKSUMS).open("ab") as listed:
            listed.write(b"%s  %s\n" % (_checksum(content), os.fsencode(path.name)))


def unwritable(path: Path, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or first_line(error)
    return InputError(f"{path}: cannot write ({cause}); free some space or choose another place, and rerun")


def full_disk(error: BaseException | None) -> InputError | None:
    """The refusal for an error that a full disk lies behind. SQLite, torch and safetensors each wrap it their way."""
    while error:
        if cause := _NO_SPACE.search(str(error)):
            place = getattr(error, "filename", None) or "the output, a cache or the temporary folder"
            return InputError(f"{place}: cannot write ({cause[0]}); free some space, and rerun")
        error = error.__cause__ or error.__context__
    return None


def _target(path: Path) -> Path:
    """A link is written through, and stays a link."""
    return Path(os.path.realpath(path))


def _create(draft: Path, like: Path) -> None:
    """Create an empty draft with the mode of `like`, so that the draft of a private file is private from the start."""
    if not draft.parent.exists():
        draft.parent.mkdir(parents=True, exist_ok=True)
    mode = 0o666
    if like.exists():
        # Its owner must be able to write the draft, even of a read-only file.
        mode = (like.stat().st_mode & 0o666) | 0o600
    draft.touch(mode=mode, exist_ok=False)


def _move(draft: Path, path: Path) -> None:
    with draft.open("ab") as file:
        os.fsync(file.fileno())
    if path.exists():
        # The mode's group bits mean the same only for the same group. Only a member may set it.
        with suppress(PermissionError, AttributeError):
            os.chown(draft, -1, path.stat().st_gid)
        shutil.copymode(path, draft)
    draft.replace(_target(path))


def _as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
