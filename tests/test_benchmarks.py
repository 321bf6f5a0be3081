"""Building the data of the results, from a mirror of made-up originals."""

import importlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

import rexgot
from tests.conftest import ROOT
from tests.fakes import question


@pytest.fixture
def build(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("build_data")


def test_banking_is_built_from_a_mirror(build, tmp_path):
    folder = Path("mirror", build.NLU, "nlupp/data/banking")
    folder.mkdir(parents=True)
    for fold in range(10):
        (folder / f"fold{fold}.json").write_text(
            json.dumps([{"text": "Hi", "intents": ["pin", "new"]}, {"text": "Bye"}])
        )
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror"))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    rows = rexgot.load_data(build.built("banking/dev", Path("data"), f"http://127.0.0.1:{server.server_port}"))
    server.shutdown()
    assert len(rows) == 20 and {(row.dialogue[0], *row.answer) for row in rows} == {
        ("Customer: Hi", 8),
        ("Customer: Bye",),
    }


def test_a_service_is_supported_by_the_turns_of_its_frames(build):
    turns = [{"speaker": "USER", "utterance": "Hi", "frames": [{"service": name}]} for name in ("Alarm_1", "Buses_2")]
    row = build.service_row("dev", {"dialogue_id": "1", "services": ["Alarm_1", "Buses_2"], "turns": turns})
    assert (row["Correct Answers"], row["Support"][5], row["Dialogue"][0]) == ([5], [1], "User: Hi")


def test_the_derived_sets_are_seeded_and_keep_their_labels(build):
    asked = [question("++-+-", number) for number in range(60)]
    rows = [
        {"ID": str(at // 3), "Choices": each.options, "Correct Answers": each.gold} for at, each in enumerate(asked)
    ]
    for derive, shapes in ((build.few, {(1, 5), (2, 5)}), (build.varied, {(1, 3), (2, 3), (2, 4), (3, 4), (3, 5)})):
        derived = derive(rows)
        assert (
            derived == derive(rows)
            and {(len(row["Correct Answers"]), len(row["Choices"])) for row in derived} == shapes
        )
        assert all(
            row["Correct Answers"] == [at for at, text in enumerate(row["Choices"]) if "apt" in text] for row in derived
        )
