"""An input that changes during a run is an error, and replaces nothing."""

import os
import threading
from pathlib import Path

import pytest

import rexgot
from rexgot.errors import InputError

ASK = ["--question", "Why?", "--option", "an apt thing a", "--program", "team"]


def log_of(rows, word="late"):
    return "dialogue\n" + "".join(f"Parcel {number} is {word} and nobody knows why.\n" for number in range(rows))


def replace_by_another_file(path):
    path.with_name("new.csv").write_text(log_of(3))
    path.with_name("new.csv").replace(path)


def rewrite_at_the_same_size(path):
    later = path.stat().st_mtime + 1
    path.write_text(path.read_text().replace("late", "lost"))
    os.utime(path, (later, later))


def change_at_the_first_call(engine, change):
    read, first = engine.read, threading.Lock()

    def changing(*asked):
        if first.acquire(blocking=False):
            change(Path("log.csv"))
        return read(*asked)

    engine.read = changing


@pytest.mark.parametrize("rows", [2, 400])
@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.write_text(log_of(1)),
        lambda path: path.write_text(log_of(500)),
        lambda path: path.write_text('dialogue\n"cut off'),
        rewrite_at_the_same_size,
        replace_by_another_file,
        Path.unlink,
    ],
)
def test_the_old_output_stays(cli, local, rows, change):
    Path("log.csv").write_text(log_of(rows))
    Path("out.csv").write_text("old")
    change_at_the_first_call(local, change)
    outcome = cli("predict", "log.csv", *ASK, "--out", "out.csv", "--overwrite")
    assert outcome.is_one_line_error("log.csv: changed while")
    assert Path("out.csv").read_text() == "old"


def test_in_python_too(engine):
    Path("log.csv").write_text(log_of(5))
    predictions = rexgot.predict("team", "log.csv", question="Why?", tags=["an apt thing a"])
    Path("log.csv").write_text(log_of(4))
    with pytest.raises(InputError, match="changed while"):
        list(predictions)
