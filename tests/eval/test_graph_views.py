"""The graph in the terminal, in Mermaid and in a notebook. The page's tests are in test_report.py."""

import json
import re
from pathlib import Path

import pytest

import rexgot
from rexgot import Option
from rexgot.cli import graph_view, terminal
from rexgot.eval.report.drawing import draw
from rexgot.eval.report.mermaid import to_mermaid
from tests.fakes import question, questions, write_questions

HOSTILE = '"]; click a call x() %% `<script>alert(1)</script>`'
FLAGS = ["--dialogue", "A: Hello.", "--question", "Why?", "--option", "an apt thing x", "--option", "an odd thing y"]


@pytest.fixture(params=["terminal", "mermaid", "notebook"])
def view(request, capsys):
    """Gives the text that a view has for a graph."""

    def text_of(asked, graph):
        if request.param == "mermaid":
            return re.sub(r"#(\d+);", lambda entity: chr(int(entity[1])), to_mermaid(graph))
        if request.param == "notebook":
            return graph._repr_html_()
        terminal.show(graph_view.render(asked, graph, explain=True))
        return capsys.readouterr().out

    return text_of


def graph_of(asked, **settings):
    return rexgot.ReXGoT(**settings)(**asked.inputs()).graph


def test_a_view_has_a_legend_and_a_vote_only_between_several_paths(view, engine):
    asked = question("+-")
    single = view(asked, graph_of(asked, paths=1))
    assert "probability that the option is right" in single and "Selected or not" in single
    assert "vote" not in single.lower() and "Path" not in single
    several = view(asked, graph_of(asked, paths=2))
    assert all(words in several for words in ("Path 2", "2 of 2", "0 of 2", "How many paths"))


def test_a_view_has_every_options_reason_and_marks_what_the_model_wrote(view, engine):
    asked = question("+-")
    graph = graph_of(asked, paths=1)
    graph.explanations = ["Turn 1 speaks for it.", "Nothing bears it out."]
    step = graph.paths[0].steps[0]
    step.reason = "One is off the topic."
    step.nodes[1].reason = "Nobody says so."
    graph.paths[0].steps.append(step.model_copy(update={"name": "combine"}))
    text = view(asked, graph)
    assert text.count("Nobody says so.") == 1
    assert all(explanation in text for explanation in graph.explanations)
    for reason in (step.reason, step.nodes[1].reason):
        assert re.search(rf"the model wrote\W+(i>)?{reason}", text)


def test_a_tag_goes_by_its_name_in_every_view(view, engine):
    asked = question(options=[Option("late", "an apt thing x"), Option("refund", "an odd thing y")], answer=[0])
    text = view(asked, graph_of(asked))
    assert "(late) an apt thing x" in text and re.search(r"Answer\W+late", text) and "(A)" not in text


def test_what_a_learned_rule_selects_is_shown_as_added_and_never_as_refused(view, engine):
    asked = question("+-")
    graph = graph_of(asked, paths=1, doubt=1, rule={"intercept": 9})
    assert (graph.paths[0].answer, graph.answer) == ([0], [0, 1])
    text = view(asked, graph)
    assert re.search(r"✓ \d.\d\d added", text) and "learned from your labels" in text
    assert not re.search(r"\bno\b|0/1|0 of 1", text.replace("nowrap", ""))


@pytest.mark.parametrize("settings", [{}, {"select": 2}, {"rule": {"intercept": -1}}, {"paths": 3}])
def test_no_option_is_accepted_below_one_that_is_refused(engine, settings):
    engine.skill, engine.noise = 0.2, 1.0
    for asked in questions(4):
        asked = asked.model_copy(update={"options": [*asked.options, "Other"]})
        drawing = draw(graph_of(asked, **settings))
        cells = [cell for path in drawing.paths for step in path.steps for cell in step.column.cells if cell]
        assert not any(re.search("yes|no", cell.text) for cell in cells)
        numbers = {"✓": [1.0], "✗": [0.0]}
        for mark, number in re.findall(r"([✓✗]) (\d.\d\d)", " ".join(cell.text for cell in drawing.decision)):
            numbers[mark].append(float(number))
        assert min(numbers["✓"]) >= max(numbers["✗"]) and len(drawing.decision[-1].text) == 1


def test_users_text_is_no_markup_in_mermaid_or_a_notebook(engine):
    graph = graph_of(question("+-", question=HOSTILE), paths=1)
    graph.explanations = [HOSTILE, HOSTILE]
    graph.paths[0].steps[0].reason = HOSTILE
    text = to_mermaid(graph)
    assert text.count("#60;script#62;") == 4
    assert not set("".join(re.findall(r'\["(.*)"\]', text)).replace("<br/>", "")) & set('<>"[]`%')
    assert graph._repr_html_().count("&lt;script&gt;") == 4 and "<script" not in graph._repr_html_()


def test_ask_explains_unless_it_is_told_not_to(cli, local):
    explanations = json.loads(cli("ask", *FLAGS, "--json").out)["graph"]["explanations"]
    assert explanations[0] and all(text in cli("ask", *FLAGS).out for text in explanations)
    assert explanations[0] not in cli("ask", *FLAGS, "--no-explain").out


def test_ask_runs_a_subclass_that_takes_no_explain(cli, local):
    Path("mine.py").write_text(
        "import rexgot\n"
        "class Mine(rexgot.ReXGoT):\n"
        "    def forward(self, dialogue, question, options, target=''):\n"
        "        return super().forward(dialogue, question, options, target)\n"
    )
    assert "Answer: A" in cli("ask", *FLAGS, "--program", "mine.py:Mine").out


def test_ask_answers_the_row_that_predict_gives_that_index(cli, local):
    Path("log.csv").write_text("id,Body\n1,First message.\n2,\n3,Third message.\n")
    Path("tags.csv").write_text("name,description\nlate,an apt thing x\nrefund,an odd thing y\n")
    reading = ["--column", "dialogue=Body", "--question", "Why?", "--tags", "tags.csv"]
    predicted = json.loads(cli("predict", "log.csv", *reading).out.splitlines()[2])
    asked = json.loads(cli("ask", "log.csv", "--row", predicted["index"], *reading, "--json").out)
    assert (asked["answer"], asked["probabilities"]) == (predicted["answer"], predicted["probabilities"])
    assert "Third message." in cli("ask", "log.csv", "--row", 2, *reading).out
    assert cli("ask", "log.csv", "--row", 1, *reading).is_one_line_error("--row 1", "log.csv")
    assert "Answer: late" in cli("ask", "--dialogue", "Hello.", *reading[2:]).out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["rows.jsonl"], "from 0 to 1"),
        (["rows.jsonl", "--row", 2], "from 0 to 1"),
        (["rows.jsonl", "--row", 0, "--dialogue", "Hi."], "its own dialogues"),
        (["--row", 0], "--row is for a file"),
        ([*FLAGS, "--turn-base", 0], "--turn-base is for a file"),
    ],
)
def test_ask_does_not_guess_which_question_is_meant(cli, local, arguments, words):
    write_questions(Path("rows.jsonl"), questions(2))
    assert cli("ask", *arguments).is_one_line_error(words) and not local.requests
