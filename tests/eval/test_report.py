"""The report, driven in headless Chromium."""

import re
import shutil
from pathlib import Path

import dspy
import pytest
from playwright.sync_api import sync_playwright

import rexgot
from rexgot import Option
from rexgot.eval.report.run_page import run_page
from rexgot.eval.report.writer import write_report
from rexgot.eval.run_folder import Run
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


@pytest.fixture
def tag_report(engine):
    """Every row is given `late` and nothing else. `refund` is missed twice, and `late` wrongly given once."""
    tags = [Option("late", "an apt thing late"), Option("refund", "an odd thing money")]
    tags += [Option(f"spare{number}", f"an odd thing s{number}") for number in range(10)]
    cases = [("My parcel is late.", [0]), ("The parcel is late, pay me back.", [0, 1]), ("Pay me back.", [1])]
    rows = [
        question(id=f"T-{number}", dialogue=[text], target="", question="Why write?", options=tags, answer=gold)
        for number, (text, gold) in enumerate([*cases, ("Where is my thing?", [0])], start=101)
    ]
    rexgot.evaluate(rexgot.ReXGoT(), rows, "run", explain=True)
    return write_report(Path("run"))


def overflowing(page):
    """What sticks out of the window, or has to be scrolled sideways."""
    script = """nodes => nodes.filter(node => node.getBoundingClientRect().right > innerWidth + 1
        || (node.matches('div.table, pre') && node.scrollWidth > node.clientWidth + 1)).map(node => node.className)"""
    return page.eval_on_selector_all(".table, table, svg, pre, li", script)


def listed(page):
    return [int(text.split()[0]) for text in page.locator(".item").all_inner_texts()]


def state(page):
    """The filters as their controls show them, the list, and the open question."""
    filters = [page.input_value(f"#{name}") for name in ("tag", "show", "search")]
    return *filters, listed(page), page.inner_text(".where")


def test_filter_open_a_question_and_see_its_graph(visit, report):
    page = visit(report)
    for show, expected in (("wrong", [2]), ("failed", [3]), ("disagree", [3, 4]), ("all", [1, 2, 3, 4])):
        page.select_option("#show", show)
        assert listed(page) == expected
    assert "unparsed reply" in page.locator(".item").nth(2).inner_text()
    page.locator(".item").nth(3).click()
    assert page.inner_text(".target") == "B: Good morning."
    assert page.locator(".graph caption").all_inner_texts() == ["Path 1", "Path 2", "All paths"]
    assert page.locator(".graph").last.locator(".node").all_inner_texts()[-2:] == ["2 of 2", "✓ 1.00"]
    assert "Vote: How many paths" in page.inner_text(".legend")
    page.select_option("#kind", "motivation")
    assert listed(page) == [2]
    page.select_option("#kind", "")
    page.fill("#search", "N2X1")
    assert listed(page) == [3] and "unparsed reply" in page.inner_text("#detail")


def test_two_runs_are_named_and_neither_can_be_set_against_itself(visit, report):
    page = visit(report)
    assert "run minus other" in page.inner_text("section") and "within noise" in page.inner_text("section")
    for shown, against in (("1", "run: rexgot on api"), ("0", "other: prompt on fake")):
        page.select_option("#run", shown)
        (offered,) = page.locator("#against option").all_text_contents()
        assert offered.startswith(against) and against in page.inner_text(".other")
    page.evaluate("location.hash = 'run=1&against=1&show=disagree'")
    page.wait_for_function("() => document.querySelectorAll('.item').length === 2")
    assert page.input_value("#against") == "0"


@pytest.mark.parametrize("width", [1280, 390])
def test_a_question_can_be_read_at_any_width(visit, report, width):
    page = visit(report)
    page.set_viewport_size({"width": width, "height": 800})
    assert page.locator(".turn").first.inner_text() == f"A: {HOSTILE}" and HOSTILE in page.inner_text("h1")
    assert page.locator(".item").nth(1).inner_text().splitlines() == [
        "2 · wrong · dialogue-1",
        "What is the motivation?",
        "Good morning.",
        "missed: B · wrongly given: C",
    ]
    page.locator(".item").nth(1).click()
    assert page.locator(".mark").all_inner_texts() == ["rightly given", "missed", "wrongly given", ""]
    colours = page.eval_on_selector_all(".options li", "all => all.map(each => getComputedStyle(each).backgroundColor)")
    assert len(set(colours)) == 4
    assert "the model wrote" in page.inner_text(".reason") and page.inner_text(".reason strong") == "follows"
    assert not page.locator(".reason :is(a, img)").count()
    page.locator(".calls summary").first.click()
    assert "Hello number 1" in page.inner_text(".prompt") and "follows" in page.inner_text(".reply")
    assert overflowing(page) == [] and page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_worst_tag_leads_to_its_missed_rows(visit, tag_report):
    page = visit(tag_report)
    assert page.locator("th").all_inner_texts()[:4] == ["Run", "F1 of yes", "EM", "F1"]
    tags = page.locator(".table", has_text="By tag.").locator("tbody tr")
    assert tags.first.locator("[data-name=Tag]").inner_text() == "refund"
    tags.first.locator("[data-name=Missed] a").click()
    assert state(page) == ("refund", "missed", "", [2, 3], "Question 2 (index 1), id T-102")
    assert page.locator(".item .error").all_inner_texts() == ["missed: refund", "missed: refund · wrongly given: late"]
    assert page.inner_text(".options .missed").startswith("(refund)")
    tags.nth(1).locator("[data-name='Wrongly given'] a").click()
    assert state(page) == ("late", "wrongly-given", "", [3], "Question 3 (index 2), id T-103")
    assert overflowing(page) == []


def test_a_link_opens_a_filtered_question_and_back_undoes_each_step(visit, tag_report):
    page = visit(tag_report)
    states = [state(page)]
    for change in (
        lambda: page.select_option("#tag", "refund"),
        lambda: page.locator("#search").press_sequentially("pay back"),
        lambda: page.locator(".item").nth(1).click(),
    ):
        change()
        states.append(state(page))
    assert states[-1] == ("refund", "all", "pay back", [2, 3], "Question 3 (index 2), id T-103")
    link = page.url
    for earlier in reversed(states[:-1]):
        page.go_back()
        assert state(page) == earlier
    page.goto("about:blank")
    page.goto(link)
    assert state(page) == states[-1]
    page.goto("about:blank")
    page.go_back()
    assert state(page) == states[-1]


def test_search_takes_words_in_any_order_and_not_what_every_row_has(visit, tag_report):
    page = visit(tag_report)
    for words, expected in (("BACK parcel", [2]), ("thing", [4]), ("refund", []), ("why", []), ("t-103", [3])):
        page.fill("#search", words)
        assert listed(page) == expected


def test_the_arrow_keys_step_through_the_list_and_a_long_list_of_options_unfolds(visit, tag_report):
    page = visit(tag_report)
    page.locator(".item").first.click()
    for key, number in (("Down", 2), ("Right", 3), ("Up", 2), ("Left", 1), ("Up", 1)):
        page.keyboard.press(f"Arrow{key}")
        assert page.inner_text(".where").startswith(f"Question {number} ")
    assert page.url.endswith("#question=1")
    assert page.locator(".options li:visible").count() == 3 and not page.locator(".graph caption").count()
    page.click(".unfold")
    assert page.locator(".options li:visible").count() == page.locator(".graph tbody tr:visible").count() == 12
    explanations = Run.read(Path("run")).records[0].graph.explanations
    assert page.locator(".explanation").all_text_contents() == list(filter(None, explanations)) != []


def test_a_prompt_that_letters_the_options_anew_has_a_key(visit, engine):
    run = rexgot.evaluate(rexgot.load_program("prompt"), [question("+-+")])
    prompt = "(A) An apt thing n0x2\n(B) an apt thing n0x0"
    run.records[0].graph.paths[0].steps[0].calls = [(prompt, "A"), ("(A) an apt thing n0x0", "A")]
    Path("report.html").write_text(run_page(run).render(), encoding="utf-8")
    keys = visit("report.html").locator(".key").all_text_contents()
    assert keys == ["In this prompt and its reply, (A) is option C, (B) is option A."]


def test_the_page_and_its_charts_follow_a_dark_theme(visit, tag_report):
    page = visit(tag_report)

    def brightness(selector, style):
        colour = page.eval_on_selector(selector, f"node => getComputedStyle(node).{style}")
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    for scheme, is_dark in (("light", False), ("dark", True)):
        page.emulate_media(color_scheme=scheme)
        assert (brightness("body", "backgroundColor") < 60) == is_dark
        assert (brightness("body", "color") > 200) == (brightness("figure text", "fill") > 200) == is_dark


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
