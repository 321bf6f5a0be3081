"""Signals, a full disk and a second run."""

import errno
import resource
import signal
import sqlite3
import subprocess
import sys
import threading
import zipfile
from pathlib import Path
from types import SimpleNamespace

import dspy
import openpyxl
import pytest

from rexgot.cli import app, startup, summary_view
from rexgot.lm.remote import providers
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


@pytest.mark.parametrize("room", [1_000, 9_000, None])
def test_a_workbook_that_outgrows_the_disk_is_one_line_and_replaces_nothing(cli, local, room):
    """With no `room` given, only the last bytes of the sheet do not fit."""
    rows = write_questions(Path("rows.jsonl"), questions(30))
    if room is None:
        cli("predict", rows, "--out", "whole.xlsx", "--program", "prompt")
        with zipfile.ZipFile("whole.xlsx") as whole:
            room = whole.getinfo("xl/worksheets/sheet1.xml").file_size - 20
    Path("out.xlsx").write_text("old")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        outcome = cli("predict", rows, "--out", "out.xlsx", "--overwrite", "--program", "prompt")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert outcome.is_one_line_error("cannot write", "out.partial.csv")
    assert Path("out.xlsx").read_text() == "old"


def test_a_cache_that_breaks_in_a_run_is_one_line(cli, server, rows, monkeypatch):
    def malformed(*_, **__):
        raise sqlite3.DatabaseError("database disk image is malformed")

    dspy.configure_cache(enable_disk_cache=True, disk_cache_dir="dspy-cache")
    monkeypatch.setattr(type(dspy.cache.disk_cache), "get", malformed)
    assert cli("predict", rows, "--lm", "api").is_one_line_error("reply cache", "--no-cache")


def test_a_damaged_study_is_one_line(cli, local, rows):
    Path("p.study.db").write_text("not a database " * 100)
    assert cli("compile", rows, "--out", "p.json").is_one_line_error("delete a damaged study")


@pytest.fixture
def interrupt(cli, server, rows, monkeypatch):
    """Runs a command until its first answer, presses Ctrl-C, and returns the last line."""

    def press(*_):
        raise KeyboardInterrupt

    def run(command, *flags):
        dspy.configure_cache(enable_disk_cache=True, disk_cache_dir="dspy-cache")
        said = []
        monkeypatch.setattr(summary_view.Troubles, "add", press)
        monkeypatch.setattr(app, "os", SimpleNamespace(write=lambda _, line: said.append(line), _exit=sys.exit))
        assert cli(command, rows, "--lm", "api", "--program", "prompt", *flags).code == 130
        return said[-1].decode()

    return run


@pytest.mark.parametrize(
    ("arguments", "resumes"),
    [
        (["predict"], True),
        (["predict", "--no-cache"], False),
        (["eval", "--no-cache"], False),
        (["eval", "--no-cache", "--out", "run"], True),
    ],
)
def test_ctrl_c_promises_to_resume_only_if_the_replies_or_the_answers_are_kept(interrupt, arguments, resumes):
    line = interrupt(*arguments)
    assert line.startswith("interrupted") and ("resumes" in line) == resumes


def test_nor_does_it_for_a_server_that_cannot_say_what_it_serves(interrupt, monkeypatch):
    monkeypatch.setattr(providers, "served_model", lambda *_: None)
    assert "asks for them again" in interrupt("predict")


@pytest.mark.parametrize(("flags", "resumes"), [([], True), (["--no-cache"], False)])
def test_nor_does_a_spent_budget(cli, server, rows, flags, resumes):
    dspy.configure_cache(enable_disk_cache=True, disk_cache_dir="dspy-cache")
    outcome = cli("predict", rows, "--lm", "api", "--program", "prompt", "--max-calls", 2, *flags)
    assert outcome.code == 1 and ("same command" in outcome.err) == resumes


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("command", [["predict"], ["eval", "--json"]])
def test_results_that_meet_a_full_disk_on_standard_output_are_one_line(cli, local, rows, monkeypatch, command):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        outcome = cli(*command, rows, "--program", "prompt")
    assert outcome.is_one_line_error("No space left", "free some space")


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, "No space left on device", "cache/weights"),
        OSError(errno.EDQUOT, "Disk quota exceeded"),
        sqlite3.OperationalError("database or disk is full"),
        RuntimeError("Error while serializing: I/O error: No space left on device (os error 28)"),
    ],
)
def test_a_full_disk_under_any_library_is_one_line(cli, rows, monkeypatch, error):
    def load(*_, **__):
        raise ValueError("could not load") from error

    monkeypatch.setattr(startup, "load_lm", load)
    assert cli("predict", rows).is_one_line_error("cannot write", "free some space")


def test_a_saved_program_with_a_null_signature_is_one_line(cli, local, rows):
    damaged = Path(__file__).with_name("v2-null-signature.json")
    assert cli("predict", rows, "--program", damaged).is_one_line_error(damaged.name, "exclude.predict")
