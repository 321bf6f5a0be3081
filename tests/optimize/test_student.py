"""Training on a teacher's answers."""

import json
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.optimize.finetuning.losses import EncodedExample
from tests.fakes import FakeEngine, fake_lm, question, questions, write_questions

UNLABELLED = [row.model_copy(update={"answer": None}) for row in questions(8)]


def test_a_student_learns_the_probabilities_and_reports_its_agreement(tiny, monkeypatch):
    taught, encode, teacher = [], EncodedExample.of, fake_lm(FakeEngine(skill=0.5))
    monkeypatch.setattr(EncodedExample, "of", lambda example, words: taught.append(example) or encode(example, words))
    with dspy.context(lm=rexgot.load_lm(tiny())):
        rexgot.finetune(rexgot.load_program("prompt"), UNLABELLED, "student", teacher=teacher)
    with dspy.context(lm=teacher):
        expected = rexgot.ReXGoT()(**question().inputs()).probabilities
    own = next(example for example in taught if "n0x" in example.prompt)
    assert all(0 < each < 1 for each in own.right) and set(own.right) <= {
        (each + (each > 0.5)) / 2 for each in expected
    }
    assert "Agreement with the teacher" in Path("student/README.md").read_text()
    assert "Hello" not in Path("student/teacher.jsonl").read_text()


def test_a_budget_stops_the_teacher_and_the_same_command_goes_on(cli, server, tiny):
    with Path("rexgot.toml").open("a") as config:
        config.write("concurrency = 1")
    teacher = rexgot.load_program("prompt")
    with dspy.context(lm=rexgot.load_lm("api")):
        rexgot.save_program(
            rexgot.Compiler(optimizer="labeled", max_demos=0).compile(teacher, trainset=questions(3, start=50)),
            "t.json",
        )
    server.bodies.clear()
    server.fault = lambda body: (400, "no", {}) if "n7x" in str(body) else None
    command = ["finetune", write_questions(Path("rows.jsonl"), UNLABELLED), "--lm", tiny(), "--program", "prompt"]
    command += ["--out", "student", "--no-cache", "--json"]
    stopped = cli(*command, "--teacher", "t.json", "--max-cost", 0.00045)
    assert (stopped.code, len(server.bodies)) == (1, 5) and "--max-cost" in stopped.err
    done = cli(*command, "--teacher", "t.json", "--max-cost", 0.00045)
    assert json.loads(done.out)["teacher_failed"] == 1
    assert "left out 1 of the questions, on which the teacher failed" in done.err
    assert cli(*command, "--teacher", "t.json").code == 0 and len(server.bodies) == 8
    assert cli(*command, "--teacher", "api").is_one_line_error("another teacher")


@pytest.mark.parametrize(("pattern", "steps"), [("----", 1), ("+-+-", 1), ("", 3)])
def test_a_trained_first_step_settles_a_question_alone(engine, pattern, steps):
    engine.skill = 4 if pattern else 0.1
    weights = {"folder": ".", "base": "fake", "checksum": "", "steps": ["exclude", "analyse", "combine"]}
    result = rexgot.ReXGoT(weights=weights)(**question(pattern or "+-").inputs())
    assert (result.answer, len(result.graph.paths[0].steps)) == (question(pattern or "+-").answer, steps)
    assert not pattern or result.probabilities[1] == pytest.approx(0.018, abs=0.001)


def test_one_list_of_tags_is_taught_in_its_order_and_remembered(tiny, monkeypatch):
    taught, encode = [], EncodedExample.of
    monkeypatch.setattr(EncodedExample, "of", lambda example, words: taught.append(example) or encode(example, words))
    rows = [question(number=number, options=question().options) for number in range(4)]
    with dspy.context(lm=rexgot.load_lm(tiny())):
        tuned = rexgot.finetune(rexgot.load_program("prompt"), rows, "tuned")
        assert all(example.right == [True, False, True, False] for example in taught)
        assert tuned(dialogue=["A: Hi."]).warnings == []
        assert "another order" in tuned(dialogue=["A: Hi."], options=rows[0].options[::-1]).warnings[0]
