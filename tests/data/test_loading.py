import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import datasets
import pytest

from rexgot import load_data
from rexgot.data import cicero
from rexgot.errors import InputError
from tests.fakes import questions, write_questions

ROW = {
    "ID": "made-up-1",
    "Dialogue": ["A: Tea?", "B: Please."],
    "Target": "Please.",
    "Question": "What is or could be the cause of target?",
    "Choices": ["Thirst.", "Anger.", "Thirst."],
    "Correct Answers": [2, 0, 2],
    "Human Written Answer": [0],
}


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_cicero_rows_load_with_repeated_choices_and_indexes(tmp_path):
    (tmp_path / "val.json").write_text("\ufeff" + lines(ROW) + "\n" + lines(ROW), encoding="utf-8")
    first, second = load_data("val.json")
    assert first == second
    assert (first.id, first.options, first.answer, first.kind) == ("made-up-1", ROW["Choices"], [0, 2], "cause")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("{broken", "not valid JSON"),
        ("[1]", "expected an object"),
        ("[" * 100_000, "not valid JSON"),
        (json.dumps(ROW | {"Choices": None}), "options is missing"),
        (json.dumps(ROW | {"Choices": ["fine", " ", "fine"]}), "options.1: is blank"),
        (json.dumps(ROW | {"Choices": ["x"] * 201}), "at most 200"),
        (json.dumps(ROW | {"Correct Answers": [3]}), "3 is not an option"),
        (json.dumps(ROW | {"Correct Answers": [True]}), "a mask needs"),
        (json.dumps(ROW | {"options": ["x"]}), "two fields"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_row_is_named_by_file_and_line(tmp_path, line, complaint):
    (tmp_path / "rows.jsonl").write_text(lines(ROW) + line)
    with pytest.raises(InputError, match=f"rows.jsonl, line 2: .*{complaint}"):
        load_data("rows.jsonl")


def test_labels_are_needed_only_when_asked_for():
    unlabelled = [ROW | {"Correct Answers": None}]
    assert load_data(unlabelled)[0].answer is None
    with pytest.raises(InputError, match="row 1: answer is missing"):
        load_data(unlabelled, labelled=True)


def test_limit_takes_the_first_and_samples_are_seeded_and_nested(tmp_path):
    rows = questions(50)
    path = write_questions(tmp_path / "rows.jsonl", rows)
    assert load_data(path, limit=3) == rows[:3]
    small, large = load_data(path, sample=5, seed=1), load_data(path, sample=20, seed=1)
    assert small == [row for row in large if row in small] != load_data(path, sample=5, seed=2)


def test_the_sample_has_varied_answer_counts_and_separate_training_dialogues():
    sample, train = load_data("sample"), load_data("sample:train")
    assert {len(row.answer) for row in sample} == {0, 1, 2, 3, 4}
    assert not {row.dialogue_key for row in sample} & {row.dialogue_key for row in train}


def test_a_datasets_object_and_id_load(tmp_path, monkeypatch):
    assert load_data(datasets.Dataset.from_list([ROW])) == load_data([ROW])
    # load_dataset resolves an id to a local folder first, which stands in for the hub.
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    (tmp_path / "owner/name").mkdir(parents=True)
    (tmp_path / "owner/name/test.jsonl").write_text(lines(ROW))
    assert load_data("hf:owner/name:test") == load_data("owner/name:test") == load_data([ROW])
    with pytest.raises(InputError, match="check its id and split"):
        load_data("hf:owner/name:absent")


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    served = tmp_path / "upstream/v1/data/test.json"
    served.parent.mkdir(parents=True)
    served.write_text(lines(ROW, ROW | {"Correct Answers": [1]}))
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "upstream"))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("REXGOT_CICERO_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setitem(cicero.GIT_BLOB_HASHES, "v1/data/test.json", cicero.git_blob_hash(served.read_bytes()))
    yield served
    server.shutdown()
    server.server_close()


def test_the_checksum_is_gits():
    assert cicero.git_blob_hash(b"hello\n") == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_cicero_is_downloaded_once_and_multi_is_its_multi_answer_part(upstream):
    assert len(load_data("cicero:test")) == 2
    upstream.unlink()
    assert [row.answer for row in load_data("cicero-multi:test")] == [[0, 2]]


def test_a_damaged_cache_is_replaced_and_a_damaged_download_is_not_kept(upstream):
    cached = cicero.fetch("cicero", "test")
    cached.write_text("torn")
    assert len(load_data("cicero:test")) == 2
    cached.unlink()
    upstream.write_text("tampered")
    with pytest.raises(InputError, match="wrong checksum"):
        load_data("cicero:test")
    assert not cached.exists()
    with pytest.raises(InputError, match=r"cannot download .*404"):
        load_data("cicero-v2:val")
