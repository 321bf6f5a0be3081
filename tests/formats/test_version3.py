"""Files of format version 3 give the answers that its release gave. Never regenerate them."""

import json
import shutil
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.eval.run_folder import Run
from rexgot.question import digest
from tests.fakes import fake_lm
from tests.formats.pinned import QUESTIONS, behaviour, noisy, tagged

V3 = Path(__file__).with_name("v3")
BASE = "google/flan-t5-base"
PINNED = json.loads((V3 / "pinned-answers.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore:this program was tuned for")


@pytest.fixture(autouse=True)
def stored(isolated, tmp_path):
    shutil.copytree(V3, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def base():
    with dspy.context(lm=fake_lm(engine := noisy(BASE))):
        yield engine


def assert_pinned(path, name):
    questions = tagged(6, start=100) if name in ("parents", "few-shot-tags") else QUESTIONS
    for model, results in PINNED["fake"][name].items():
        for asked, pinned in zip(questions, results, strict=True):
            near = pytest.approx(pinned["probabilities"], abs=1e-4)
            assert behaviour(rexgot.load_program(path), asked, model) == pinned | {"probabilities": near}


@pytest.mark.parametrize("name", PINNED["fake"])
def test_a_program_sends_its_prompts_and_gives_its_probabilities(name):
    assert_pinned(f"programs/{name}.json", name)


@pytest.mark.parametrize("name", ["parents", "demonstrations", "few-shot"])
def test_saving_it_again_changes_nothing(name):
    rexgot.save_program(rexgot.load_program(f"programs/{name}.json"), "again.json")
    assert_pinned("again.json", name)


@pytest.mark.parametrize("name", PINNED["api"])
def test_a_program_sends_an_api_the_same_messages(server, name):
    program = rexgot.load_program(f"programs/{name}.json")
    with dspy.context(lm=rexgot.load_lm("api", cache=False)):
        answers = [program(**QUESTIONS[place].inputs()).answer for place in (1, 4)]
    requests = digest(sorted({json.dumps(body["messages"]) for body in server.bodies}))
    assert {"answers": answers, "requests": requests} == PINNED["api"][name]


@pytest.mark.real_model
def test_a_program_and_a_fine_tuned_folder_on_flan_t5():
    asked = rexgot.load_data("sample:train")[0].inputs()
    # int8 results differ between processors.
    with dspy.context(lm=rexgot.load_lm("flan-t5-small", precision="float32", cache=False)):
        for name, pinned in PINNED["flan-t5-small"].items():
            result = rexgot.load_program(name)(**asked)
            assert result.answer == pinned["answer"]
            assert result.probabilities == pytest.approx(pinned["probabilities"], abs=1e-3)


def test_a_finished_run_asks_nothing_and_reports(cli, base):
    answers = [record.answer for record in Run.read(Path("run")).records]
    run = rexgot.evaluate(rexgot.load_program("programs/parents.json"), tagged(3, start=100), "run")
    assert not base.requests and [record.answer for record in run.records] == answers
    assert cli("report", "run").code == cli("report", "programs/parents.json").code == 0


def test_an_unfinished_run_goes_on(base):
    new = []
    program = rexgot.load_program("programs/few-shot.json")
    run = rexgot.evaluate(program, QUESTIONS[:3], "unfinished", on_record=new.append)
    assert sorted(record.index for record in new) == [1, 2]
    pinned = PINNED["fake"]["few-shot"][BASE]
    assert [record.answer for record in run.records] == [each["answer"] for each in pinned[:3]]
