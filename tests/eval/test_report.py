"""The report, driven in headless Chromium."""

import shutil
from pathlib import Path

import dspy
import pytest
from playwright.sync_api import sync_playwright

import rexgot
from rexgot.eval.report.mermaid import to_mermaid
from rexgot.eval.report.writer import write_report
from tests.fakes import FakeEngine, fake_lm, oracle, question, questions, write_questions

HOSTILE = "</script><script>window.broken = true</script><img src=x onerror=window.broken=true> [bold red]hi[/]"
BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, BROWSERS)), None)
    if executable is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def visit(browser):
    """Opens a report, and afterwards checks that it raised no error, fetched nothing and ran no user's script."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))

    def go(path):
        page.goto(Path(path).resolve().as_uri())
        return page

    yield go
    assert trouble == [] and page.evaluate("window.broken") is None
    page.close()


@pytest.fixture
def report(engine):
    """Of four questions, the first is hostile, the second answered wrongly and the third failed."""
    rows = [
        question(dialogue=[f"A: {HOSTILE}", "B: Good morning."]),
        question("+-+-", 1, answer=[0], question="What is the motivation?"),
        *questions(2, start=2),
    ]
    engine.write = lambda prompt: "Hmm" if "n2x" in prompt else oracle(prompt)
    rexgot.evaluate(rexgot.ReXGoT(reasoning="written", paths=2), rows, "run", name=HOSTILE)
    with dspy.context(lm=fake_lm(FakeEngine(write=lambda prompt: "B" if "n3x" in prompt else oracle(prompt)))):
        rexgot.evaluate(rexgot.load_program("prompt", reasoning="written"), rows, "other")
    return write_report(Path("run"), against=Path("other"))


def listed(page):
    return [int(text.split()[0]) for text in page.locator(".item").all_inner_texts()]


def test_filter_open_a_question_and_see_its_graph(visit, report):
    page = visit(report)
    for status, expected in (("wrong", [2]), ("failed", [3]), ("disagree", [3, 4]), ("all", [1, 2, 3, 4])):
        page.select_option("#status", status)
        assert listed(page) == expected
    page.locator(".item").nth(3).click()
    assert page.inner_text(".target") == "B: Good morning."
    nodes = page.locator("svg.graph .node text").all_text_contents()
    assert page.is_visible("svg.graph") and nodes[-1] == "Answer: C"
    assert nodes[4:7] == ["excluded 0.00", "excluded 0.00", "kept 1.00"] and len(nodes) == 1 + 3 + 2 * 9 + 3 + 1
    page.select_option("#kind", "motivation")
    assert listed(page) == [2]
    page.select_option("#kind", "")
    page.fill("#search", "NUMBER 2")
    assert listed(page) == [3] and "unparsed reply" in page.inner_text("#detail")


def test_markup_stays_text_and_a_narrow_page_does_not_overflow(visit, report):
    page = visit(report)
    assert page.locator(".turn").first.inner_text() == f"A: {HOSTILE}" and HOSTILE in page.inner_text("h1")
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_comparison_has_its_figures_and_marks_published_ones(visit, cli, server):
    write_questions(Path("rows.jsonl"), questions(4))
    Path("grid.toml").write_text(
        f"programs = ['prompt', {{program = 'team', label = '$x^$ {HOSTILE}'}}]\n"
        "lms = 'api'\ndata = 'rows.jsonl'\npublished = ['zero-shot']"
    )
    cli("compare", "grid.toml", "--out", "out")
    page = visit(cli("report", "out").out.strip())
    assert page.locator("figure svg").count() == 5 and page.locator("#run option").count() == 2
    assert "$x^$ </script>" in page.locator("figure svg").first.text_content()
    assert "not measured here" in page.locator("section", has_text="69.35 / 53.33").inner_text()


def test_mermaid_draws_every_node_and_escapes_text(engine):
    asked = question("+-", question=f'"]; click a call x() %% `{HOSTILE}`')
    text = to_mermaid(rexgot.ReXGoT()(**asked.inputs()).graph)
    label = text.splitlines()[1].removeprefix('  question["').removesuffix('"]')
    assert "#60;script#62;" in label and not set(label) & set('<>"[]`%')
    assert (text.count(":::kept"), text.count(":::dropped")) == (4, 2)
