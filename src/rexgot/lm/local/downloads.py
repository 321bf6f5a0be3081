"""Checking the weights in the hub's cache, whose client never looks at a file again once it is there."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from rexgot.errors import InputError, ModelError
from rexgot.outputs import write_atomically
from rexgot.storage import cache_folder

_SHA256 = re.compile(r"[0-9a-f]{64}")


def mend_downloads(source: str, revision: str | None = None) -> None:
    """Download again each of a hub model's weight files that is damaged."""
    if Path(source).is_dir():
        return
    config = try_to_load_from_cache(source, "config.json", revision=revision)
    if not isinstance(config, str):
        return
    snapshot = Path(config).parent
    for path in snapshot.rglob("*.safetensors"):
        if _is_intact(path):
            continue
        with suppress(OSError, ValueError):
            name = path.relative_to(snapshot).as_posix()
            hf_hub_download(source, name, revision=snapshot.name, force_download=True)
        if not _is_intact(path):
            raise ModelError(
                f"{path.resolve()}: these weights of {source} are damaged, and could not be downloaded again; "
                "check the network and the disk"
            )


def _is_intact(path: Path) -> bool:
    """The cache names a large file by its SHA-256. That is slow, so a file which has it is known by a quick hash."""
    blob = path.resolve()
    if not (_SHA256.fullmatch(blob.name) and blob.is_file()):
        return True
    passed = cache_folder() / "checked" / f"{blob.name}-{_hash_of(blob, xxhash.xxh3_64)}"
    if passed.exists():
        return True
    if _hash_of(blob, hashlib.sha256) != blob.name:
        return False
    with suppress(InputError):
        write_atomically(passed, "")
    return True


def _hash_of(path: Path, algorithm: Callable[[], Any]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
