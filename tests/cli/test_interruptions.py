"""Signals, a full disk and a second run."""

import errno
import signal
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import dspy
import openpyxl
import pytest

from tests.fakes import questions, write_questions


@pytest.fixture
def rows():
    return write_questions(Path("rows.jsonl"), questions(6))


@pytest.mark.parametrize("signals", [[signal.SIGTERM], [signal.SIGINT, signal.SIGINT]])
def test_a_stopped_predict_keeps_its_rows_and_a_second_one_is_refused(cli, server, rows, signals):
    stuck, released = threading.Event(), threading.Event()
    server.fault = lambda body: (stuck.set(), released.wait(60), None)[2] if "n3x" in str(body) else None
    command = ["predict", rows, "--lm", "api", "--program", "prompt", "--out", "out.xlsx"]
    with subprocess.Popen([sys.executable, "-m", "rexgot", *command], stderr=subprocess.PIPE, text=True) as first:
        assert stuck.wait(60)
        while Path("out.partial.csv").read_text().count("an apt thing n2x0 |") == 0:
            released.wait(0.02)
        second = cli(*command)
        for number in signals:
            first.send_signal(number)
        err = first.communicate(timeout=60)[1]
    released.set()
    assert second.is_one_line_error("another run")
    assert (first.returncode, err.count("\n")) == (128 + signals[0], 1) and "interrupted" in err
    assert signals[1:] or openpyxl.load_workbook("out.partial.xlsx").active.max_row == 4


def test_a_full_disk_leaves_the_rows_so_far(cli, local, rows, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(openpyxl.Workbook, "save", full)
    assert cli("predict", rows, "--out", "out.xlsx", "--program", "prompt").is_one_line_error(
        "No space left", "out.partial.csv"
    )
    assert len(Path("out.partial.csv").read_text().splitlines()) == 7 and not list(Path().glob("*.xlsx"))


def test_a_cache_that_breaks_in_a_run_is_one_line(cli, server, rows, monkeypatch):
    def malformed(*_, **__):
        raise sqlite3.DatabaseError("database disk image is malformed")

    dspy.configure_cache(enable_disk_cache=True, disk_cache_dir="dspy-cache")
    monkeypatch.setattr(type(dspy.cache.disk_cache), "get", malformed)
    assert cli("predict", rows, "--lm", "api").is_one_line_error("reply cache", "--no-cache")


def test_a_damaged_study_is_one_line(cli, local, rows):
    Path("p.study.db").write_text("not a database " * 100)
    assert cli("compile", rows, "--out", "p.json").is_one_line_error("delete a damaged study")
