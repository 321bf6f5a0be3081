"""Files of format version 2 give the answers that its release gave. Never regenerate them."""

import json
import shutil
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.eval.run_folder import Run
from rexgot.lm.config import resolve
from rexgot.question import digest
from tests.fakes import fake_lm
from tests.formats.pinned import QUESTIONS, behaviour, noisy

V2 = Path(__file__).with_name("v2")
PINNED = json.loads((V2 / "pinned-answers.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore:this program was tuned for")


@pytest.fixture(autouse=True)
def stored(isolated, tmp_path):
    shutil.copytree(V2, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def base():
    with dspy.context(lm=fake_lm(engine := noisy("google/flan-t5-base"))):
        yield engine


def assert_pinned(program, name):
    for model, results in PINNED["fake"][name].items():
        for asked, pinned in zip(QUESTIONS, results, strict=True):
            near = pytest.approx(pinned["probabilities"], abs=1e-5)
            assert behaviour(program, asked, model) == pinned | {"probabilities": near}


@pytest.mark.parametrize("name", PINNED["fake"])
def test_a_program_sends_its_prompts_and_gives_its_probabilities(name):
    assert_pinned(rexgot.load_program(f"programs/{name}.json"), name)


@pytest.mark.parametrize("name", ["scored", "similar"])
def test_saving_it_again_changes_nothing(name):
    rexgot.save_program(rexgot.load_program(f"programs/{name}.json"), "again.json")
    assert_pinned(rexgot.load_program("again.json"), name)


@pytest.mark.parametrize("name", PINNED["api"])
def test_a_program_sends_an_api_the_same_messages(server, name):
    with dspy.context(lm=rexgot.load_lm("api", cache=False)):
        answer = rexgot.load_program(f"programs/{name}.json")(**QUESTIONS[1].inputs()).answer
    requests = digest(sorted({json.dumps(body["messages"]) for body in server.bodies}))
    assert {"answer": answer, "requests": requests} == PINNED["api"][name]


@pytest.mark.real_model
def test_programs_and_a_fine_tuned_folder_on_flan_t5():
    # int8 results differ between processors.
    with dspy.context(lm=rexgot.load_lm("flan-t5-small", precision="float32", cache=False)):
        for name, pinned in PINNED["flan-t5-small"].items():
            # So do sampled reasons, which leaves the first path.
            settings = {"paths": 1} if "written" in name else {}
            result = rexgot.load_program(name, **settings)(**rexgot.load_data("sample")[0].inputs())
            assert (result.answer, result.probabilities) == (
                pinned["answer"],
                pytest.approx(pinned["probabilities"], abs=1e-3),
            )


def test_a_compiled_program_gives_the_probabilities_of_its_stored_run(base):
    program, run = rexgot.load_program("compiled.json"), Run.read(Path("run"))
    for asked, record in zip(run.questions, run.records, strict=True):
        result = program(**asked.inputs())
        assert (result.answer, result.probabilities) == (record.answer, pytest.approx(record.probabilities))


def test_a_finished_run_asks_nothing_and_reports(cli, base):
    summary = rexgot.evaluate(rexgot.load_program("compiled.json"), QUESTIONS[:3], "run").summary
    assert not base.requests and summary.prior == "learned"
    assert cli("report", "run").code == cli("report", "compiled.json").code == 0
    assert json.loads(Path("compiled.json").read_text())["format_version"] == 2


def test_an_unfinished_run_goes_on(base):
    done = len(Path("unfinished/predictions.jsonl").read_text().splitlines())
    asked = rexgot.load_data("unfinished/questions.jsonl")
    new = []
    run = rexgot.evaluate(
        rexgot.load_program("programs/demonstrations.json"), asked, "unfinished", on_record=new.append
    )
    assert 0 < len(new) == len(asked) - done
    pinned = PINNED["fake"]["demonstrations"]["google/flan-t5-base"]
    assert [record.answer for record in run.records] == [each["answer"] for each in pinned[: len(asked)]]


def test_a_config_opens():
    spec = resolve("mixed")[1]
    assert (spec.route, spec.max_tokens, spec.steps["exclude"][0]) == (("anthropic", "toy"), 900, "flan-t5-base")
