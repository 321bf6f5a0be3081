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
def report(server):
    """Of four questions, the first is hostile, the second answered wrongly and the third failed."""
    rows = [
        question(dialogue=[f"A: {HOSTILE}", "B: Good morning."]),
        question("+-+-", 1, answer=[0, 1], question="What is the motivation?"),
        *questions(2, start=2),
    ]
    reason = "That **follows** from [it](http://127.0.0.1/) &lt;img src=x onerror=window.broken=true&gt;."
    server.write = lambda prompt: "Hmm" if "n2x" in prompt else oracle(prompt).replace("That follows", reason)
    with dspy.context(lm=rexgot.load_lm("api")):
        rexgot.evaluate(rexgot.ReXGoT(paths=2), rows, "run", name=HOSTILE)
    with dspy.context(lm=fake_lm(FakeEngine(write=lambda prompt: "B" if "n3x" in prompt else oracle(prompt)))):
        rexgot.evaluate(rexgot.load_program("prompt", reasoning="written"), rows, "other")
    return write_report(Path("run"), against=Path("other"))


def overflowing(page):
    """What sticks out of the window or of its graph, or has to be scrolled sideways."""
    script = """nodes => nodes.filter(node => node.getBoundingClientRect().right
        > (node.matches('text') ? node.ownerSVGElement.getBoundingClientRect().right : innerWidth + 1)
        || (node.matches('div.table, pre') && node.scrollWidth > node.clientWidth + 1)).map(node => node.className)"""
    return page.eval_on_selector_all(".table, table, svg, .graph text, pre, li", script)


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
    assert nodes[:3] == ["excluded 0.00", "no 0.00", "no 0.00"] and len(nodes) == 2 * 9 + 3 + 1
    page.select_option("#kind", "motivation")
    assert listed(page) == [2]
    page.select_option("#kind", "")
    page.fill("#search", "NUMBER 2")
    assert listed(page) == [3] and "unparsed reply" in page.inner_text("#detail")


@pytest.mark.parametrize("width", [1280, 390])
def test_a_question_can_be_read_at_any_width(visit, report, width):
    page = visit(report)
    page.set_viewport_size({"width": width, "height": 800})
    assert page.locator(".turn").first.inner_text() == f"A: {HOSTILE}" and HOSTILE in page.inner_text("h1")
    assert page.locator(".item").nth(1).inner_text().splitlines()[1:] == ["What is the motivation?", "Good morning."]
    page.locator(".item").nth(1).click()
    assert page.locator(".mark").all_inner_texts() == ["✓ right", "○ missed", "✗ wrongly selected", ""]
    colours = page.eval_on_selector_all(".options li", "all => all.map(each => getComputedStyle(each).backgroundColor)")
    assert len(set(colours)) == 4
    assert (
        page.locator(".reason strong").first.inner_text() == "follows"
        and not page.locator(".reason :is(a, img)").count()
    )
    page.locator(".calls summary").first.click()
    assert "Hello number 1" in page.inner_text(".prompt") and "<excluded>" in page.inner_text(".reply")
    assert overflowing(page) == [] and page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_tagging_run_shows_its_tags_its_review_curve_and_the_supporting_turns(visit, engine):
    rows = [question("+" + "-" * 11, id=str(number)) for number in range(2)]
    rexgot.evaluate(rexgot.ReXGoT(), rows, "run", explain=True)
    page = visit(write_report(Path("run")))
    assert page.inner_text(".supports") == "supports A" and "supported by turn 1" in page.inner_text(".explanation")
    assert "By tag." in page.inner_text("body") and "Accuracy after review" in page.inner_text("body")
    assert overflowing(page) == []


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
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("new Promise(requestAnimationFrame)")
        assert overflowing(page) == []


def test_mermaid_draws_every_node_and_escapes_text(engine):
    asked = question("+-", question=f'"]; click a call x() %% `{HOSTILE}`')
    text = to_mermaid(rexgot.ReXGoT(reasoning="written", paths=1)(**asked.inputs()).graph)
    label = text.splitlines()[1].removeprefix('  question["').removesuffix('"]')
    assert "#60;script#62;" in label and not set(label) & set('<>"[]`%')
    assert (text.count(":::kept"), text.count(":::dropped")) == (3, 3)
