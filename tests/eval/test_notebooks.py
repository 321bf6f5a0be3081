"""What a notebook's user calls and sees."""

import ast
import json
from pathlib import Path

import pandas as pd
import pytest

import rexgot
from rexgot import Option
from rexgot.eval.compare import api
from rexgot.eval.run_folder import Run
from tests.conftest import ROOT
from tests.fakes import FakeEngine, fake_lm, question, questions, write_questions


def results_of_cells(notebook):
    """Runs the code cells in order, and returns the value of each one's closing expression, as a notebook shows it."""
    variables = {}
    results = []
    for cell in json.loads(notebook.read_text("utf-8"))["cells"]:
        if cell["cell_type"] != "code":
            continue
        code = ast.parse("".join(cell["source"]))
        closing = code.body.pop().value if isinstance(code.body[-1], ast.Expr) else ast.Constant(None)
        exec(ast.unparse(code), variables)
        results.append(eval(ast.unparse(closing), variables))
    return [result for result in results if result is not None]


def test_the_example_notebook_compares_compiles_and_draws_a_graph(monkeypatch):
    engine = FakeEngine(name="my-model")
    engine.read = lambda prompt, asked: [
        [-(len(prompt + lead) * place % 7) for place in range(len(asked["labels"]))] for lead in asked["leads"]
    ]
    monkeypatch.setattr(rexgot, "load_lm", lambda name: fake_lm(engine), raising=False)

    comparison, run, wrong, graph = results_of_cells(ROOT / "examples/tour.ipynb")

    zero, one = comparison.rows
    assert [(row.lm, row.shots) for row in comparison.rows] == [("my-model", 0), ("my-model", 1)]
    assert zero.scores == run.summary.intervals != one.scores
    assert one.scores["f1"].text() in comparison._repr_html_() and " noise" in comparison._repr_html_()
    assert run.summary.intervals["f1"].text() in run._repr_html_()
    assert len(wrong) == round(30 * (1 - run.summary.em / 100)) > 0
    assert graph.question == rexgot.load_data("sample:train")[0].question
    assert all(words in graph._repr_html_() for words in ("I. Exclusion", "Decision", "Why"))


def test_reprs_are_short(engine):
    run = rexgot.evaluate(rexgot.ReXGoT(paths=2), questions(8))
    assert "title='rexgot on fake (scored)', questions=8, failed=0, f1=100.0, em=100.0" in repr(run)
    prediction = rexgot.ReXGoT(paths=3)(**question().inputs())
    for each in (run, run.summary, run.records[0], prediction, prediction.graph):
        assert len(repr(each)) < 700 and len(str(each)) < 700


def test_a_run_is_a_flat_frame_with_letters_or_with_tags_names(engine):
    frame = rexgot.evaluate(rexgot.ReXGoT(), [question("+-+", answer=[0, 1]), question("-+", 1)]).to_pandas()
    assert all(pd.api.types.is_scalar(cell) for cell in frame.to_numpy().flat)
    assert frame[["id", "gold", "answer", "missed", "wrongly_given", "right"]].to_numpy().tolist() == [
        ["dialogue-0", "A, B", "A, C", "B", "C", False],
        ["dialogue-1", "B", "B", "", "", True],
    ]
    assert frame["option_B"][1] == "an apt thing n1x1" and frame["probability_B"][1] > 0.9

    tags = [Option("late", "an apt thing x"), Option("refund", "an odd thing y")]
    rows = [question(options=tags, answer=[1]), question(number=1, options=tags[::-1], answer=[1])]
    frame = rexgot.evaluate(rexgot.ReXGoT(), rows).to_pandas()
    assert (list(frame["answer"]), list(frame["missed"])) == (["late", "late"], ["refund", ""])
    assert (frame["probability_late"] > 0.9).all()


def test_compare_takes_a_file_and_keys_and_saves_what_the_command_does(cli, monkeypatch):
    monkeypatch.setattr(api, "load_lm", lambda name, config: fake_lm(FakeEngine(name=name)))
    write_questions(Path("rows.jsonl"), questions(4))
    Path("grid.toml").write_text("programs = 'prompt'\ndata = 'sample'\nlms = 'a/one'\nshots = [0, 1]")
    comparison = rexgot.compare("grid.toml", out="out", data=Path("rows.jsonl"), shots=0)
    (row,) = comparison.rows
    assert (row.lm, row.data, row.scores["em"].value) == ("a/one", "rows.jsonl", 100)
    assert Run.read(Path("out", row.runs[0])).summary.em == 100 and "| prompt |" in Path("out/results.md").read_text()
    assert len(repr(comparison)) < 100 and cli("report", "out").code == 0


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"programs": [rexgot.ReXGoT()]}, "save_program"), ({"programs": "prompt", "shot": 1}, "shot: unknown key")],
)
def test_compare_refuses_what_it_cannot_read(keys, words):
    with pytest.raises(rexgot.RexgotError, match=words):
        rexgot.compare(data="sample", **keys)
