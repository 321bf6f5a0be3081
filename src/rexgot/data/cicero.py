"""The official CICERO files (github.com/declare-lab/CICERO, MIT licence), downloaded once and checksummed."""

import hashlib
import http.client
import os
import urllib.request
from pathlib import Path

from rexgot.errors import InputError, first_line
from rexgot.outputs import write_atomically
from rexgot.storage import cache_folder

REPOSITORY = "declare-lab/CICERO/fe728706e6faf0a1a4511e56180951174408c870"
_SOURCE = f"https://raw.githubusercontent.com/{REPOSITORY}"

VERSIONS = {"cicero": "v1", "cicero-multi": "v1", "cicero-v2": "v2"}
# How many options are right, as each set's authors state it.
_SELECT = {"cicero": "1+", "cicero-multi": "2+", "cicero-v2": "2+"}
GIT_BLOB_HASHES = {
    "v1/data/train.json": "7eda1d2f94845ae019667e0a954e26162105eb99",
    "v1/data/val.json": "9bb3371658ecba2008fcf1b520dbf1eb56abb71b",
    "v1/data/test.json": "a25d034ef1758d8829b09e4a72803fde933191a7",
    "v2/data/train.json": "fb220a7cd03304ac06c24296cedba50c1b617193",
    "v2/data/val.json": "9980bf884313e443576a96659c027ed2c68b6969",
    "v2/data/test.json": "1a3c7508f20e5e8ef20ece1b0d7b6c8f109e369f",
}


def stated_select(name: str) -> str | None:
    """The `select` of a named set, such as `cicero-v2:test`; None for any other data."""
    return _SELECT.get(name.partition(":")[0])


def git_blob_hash(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


def fetch(name: str, split: str) -> Path:
    """The cached file of a split. A missing or damaged one is downloaded."""
    upstream = f"{VERSIONS[name]}/data/{'val' if split == 'validation' else split}.json"
    if upstream not in GIT_BLOB_HASHES:
        raise InputError(f"{name} has no split {split!r}; use {name}:train, {name}:val or {name}:test")
    path = cache_folder() / "cicero" / upstream
    if path.is_file() and git_blob_hash(path.read_bytes()) == GIT_BLOB_HASHES[upstream]:
        return path
    url = f"{os.environ.get('REXGOT_CICERO_URL', _SOURCE).rstrip('/')}/{upstream}"
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content = response.read()
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(f"cannot download {url} ({first_line(error)}); retry, or save it as {path}") from None
    if git_blob_hash(content) != GIT_BLOB_HASHES[upstream]:
        raise InputError(f"{url}: the download has the wrong checksum and was not kept; retry, or save it as {path}")
    write_atomically(path, content)
    return path
