"""A user's own module, wherever a program is taken."""

import json
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.errors import InputError
from rexgot.eval.runs import program_hash
from tests.conftest import ROOT
from tests.fakes import question, questions, write_questions

GUIDED = f"{ROOT}/examples/own_program.py:Guided"
PLAIN = f"{__name__}:Plain"


class Plain(dspy.Module):
    def __init__(self):
        self.judge = dspy.Predict("question, option -> fits: bool")

    def forward(self, question, options):
        fitting = [self.judge(question=question, option=option).fits for option in options]
        return dspy.Prediction(answer=[index for index, fits in enumerate(fitting) if fits])


class Stepped(dspy.Module):
    def __init__(self):
        self.first = rexgot.OptionExclusion()

    def forward(self, **asked):
        return dspy.Prediction(
            answer=[at for at, each in enumerate(self.first(**asked).verdicts) if each.probability > 0.5]
        )


@pytest.mark.parametrize("module", [Plain, Stepped])
@pytest.mark.parametrize("optimizer", ["search", "labeled", "bootstrap"])
def test_a_plain_module_is_evaluated_given_shots_compiled_and_saved(engine, module, optimizer):
    shown = rexgot.few_shot(module(), questions(3, start=50), 1)
    summary = rexgot.evaluate(shown, questions(3), "run").summary
    assert (type(shown), summary.program, summary.em, summary.shots) == (module, module.__name__, 100, 1)
    compiled = rexgot.Compiler(optimizer=optimizer, trials=3).compile(module(), trainset=questions(10))
    assert type(compiled) is module and compiled.origin.method == optimizer
    rexgot.save_program(compiled, "ours.json")
    compiled.save("theirs.json")
    for path in ("ours.json", "theirs.json"):
        loaded = module()
        loaded.load(path)
        for each in (loaded, rexgot.load_program(module(), state=path)):
            assert each.dump_state() == compiled.dump_state()


def test_the_search_finds_a_demonstration_that_helps_a_plain_module(engine):
    def lean(prompt, kind, place):
        known = "\n\n" in prompt or int(prompt.rpartition("thing n")[2].partition("x")[0]) % 2
        return 1 if kind == "apt" and known else -1

    engine.lean = lean
    compiled = rexgot.Compiler(trials=3, passes=20).compile(Plain(), trainset=questions(40))
    assert compiled.judge.demos and rexgot.evaluate(compiled, questions(4, start=100)).summary.em == 100


def test_every_command_takes_a_plain_module(cli, local):
    rows = write_questions(Path("rows.jsonl"), questions(8))
    assert json.loads(cli("eval", rows, "--program", PLAIN, "--out", "run", "--json").out)["em"] == 100
    assert cli("report", "run").code == cli("predict", rows, "--program", PLAIN, "--out", "out.csv").code == 0
    asked = ["--turn", "Hi.", "--question", "Why?", "--option", "odd thing a", "--option", "apt thing b"]
    assert "Answer: B" in cli("ask", *asked, "--program", PLAIN).out
    Path("grid.toml").write_text(f'programs = ["rexgot", "{PLAIN}"]\ndata = "rows.jsonl"')
    assert cli("compare", "grid.toml", "--dry-run").code == cli("compare", "grid.toml", "--out", "grid").code == 0
    assert cli("ask", "--program", PLAIN, "--paths", 3).is_one_line_error("has no setting paths")
    assert cli("finetune", rows, "--program", PLAIN, "--out", "tuned").is_one_line_error("plain dspy.Module")


@pytest.mark.parametrize("answer", ["A", [9], ["A"], None, [True]])
def test_an_answer_that_is_no_list_of_indexes_fails_its_question(engine, answer):
    class Odd(dspy.Module):
        def forward(self, **asked):
            return dspy.Prediction(answer=answer)

    assert "list of option indexes" in rexgot.evaluate(Odd(), [question()]).records[0].error


def test_a_subclass_is_another_program_and_its_file_imports_nothing(engine):
    class Shy(rexgot.ReXGoT):
        def reason(self, **asked):
            verdicts = super().reason(**asked).verdicts
            return dspy.Prediction(verdicts=[verdicts[0].model_copy(update={"right": False}), *verdicts[1:]])

    assert Shy()(**question().inputs()).answer == [2] and program_hash(Shy()) != program_hash(rexgot.ReXGoT())
    rexgot.save_program(Shy(), "shy.json")
    with pytest.raises(InputError, match=r"--program FILE\.py:Shy --state shy\.json"):
        rexgot.load_program("shy.json")
    Path("trap.py").write_text("open('imported', 'w')")
    Path("shy.json").write_text(Path("shy.json").read_text().replace('"Shy"', '"trap.py:Shy"'))
    with pytest.raises(InputError):
        rexgot.load_program("shy.json")
    assert not Path("imported").exists()


def test_editing_a_method_changes_the_hash():
    def hash_of(name, body):
        Path(name).write_text(
            f"import rexgot\nclass Own(rexgot.ReXGoT):\n    def reason(self, **asked):\n        {body}\n"
        )
        return program_hash(rexgot.load_program(f"{name}:Own"))

    first = hash_of("one.py", "return self.combine(**asked)")
    assert (
        first
        == hash_of("two.py", "return self.combine(**asked)")
        != hash_of("three.py", "return self.analyse(**asked)")
    )


@pytest.mark.parametrize(
    ("name", "cause"), [("gone.py:X", "FileNotFoundError"), ("broken.py:X", "SyntaxError"), ("json:loads", "no dspy")]
)
def test_a_class_that_cannot_be_imported_gets_one_line(cli, local, name, cause):
    Path("broken.py").write_text("class X(")
    assert cli("ask", "--program", name).is_one_line_error(cause)


def test_a_plain_predictor_may_change_the_answer_of_a_subclass(engine):
    class Filtered(rexgot.ReXGoT):
        def __init__(self):
            super().__init__()
            self.check = dspy.Predict("option -> fits: bool")

        def forward(self, dialogue, question, options, target="", explain=False):
            result = super().forward(dialogue, question, options, target, explain)
            result.answer = [index for index in result.answer[1:] if self.check(option=options[index]).fits]
            return result

    (record,) = rexgot.evaluate(Filtered(), [question()]).records
    assert (record.answer, record.probabilities[0], record.confidence) == ([2], 0, None)


def test_the_example_is_evaluated_compiled_saved_loaded_and_compared(cli, server):
    rows, common = write_questions(Path("rows.jsonl"), questions(5, ["+-"])), ["--lm", "api", "--json"]
    summary = json.loads(cli("eval", rows, "--program", GUIDED, *common).out)
    assert (summary["program"], summary["failed"]) == ("Guided", 0)
    compiling = ["--optimizer", "bootstrap"]
    assert cli("compile", rows, "--program", GUIDED, "--out", "guided.json", *compiling, *common).code == 0
    own = f'{{program = "{GUIDED}", state = "guided.json"}}'
    Path("grid.toml").write_text(f'programs = ["rexgot", {own}]\ndata = "rows.jsonl"')
    stock, guided = json.loads(cli("compare", "grid.toml", "--out", "grid", *common).out)["rows"]
    assert (guided["program"], guided["failed"], stock["failed"]) == ("guided.json", 0, 0) and guided["difference"]
    assert guided["scores"]["em"]["value"] == 100 and guided["calls"] > stock["calls"]
    assert "must be consistent" in rexgot.load_program(GUIDED, state="guided.json").check.predict.demos[0]["guideline"]


def test_a_reply_that_a_plain_module_cannot_parse_fails_its_question(server):
    class Listing(dspy.Module):
        def __init__(self):
            super().__init__()
            self.predict = dspy.Predict("options: list[str] -> answer: list[int]")

        def forward(self, options):
            return self.predict(options=options)

    server.write = lambda prompt: "Who knows?"
    with dspy.context(lm=rexgot.load_lm("api")):
        (record,) = rexgot.evaluate(Listing(), [question()]).records
    assert record.unparsed == 1 and "unparsed reply 'Who knows?'" in record.error
