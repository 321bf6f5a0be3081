"""What `predict` says of a whole table, in the terminal, in its workbook and through `report`."""

import csv
import json
import re
from datetime import date, datetime
from html import unescape
from pathlib import Path

import openpyxl
import pytest

from rexgot.eval.report.periods import TwoReadingsError, periods_of, time_column
from tests.eval.test_report import HOSTILE, browser, visit  # noqa: F401
from tests.fakes import OPTION, questions, write_questions

TAGS = """name,description,parent
late,an apt thing late,Orders
"broken, or missing",an apt thing broken,Orders
=refund,an apt thing refund,Billing
hours,an apt thing hours,Shops
"""
LOG = [
    ("2026-03-02", "email", "My parcel is LATE."),
    ("2026-03-03", "email", "It is LATE, and I want a REFUND."),
    ("2026-03-03", "chat", f"LATE again, so REFUND it.\nAnd it is BROKEN. {HOSTILE}"),
    ("2026-03-05", "chat", "The lamp is BROKEN."),
    ("2026-03-05", "email", "Thank you, MAYBE."),
    ("2026-03-05", "chat", ""),
]
ASK = ["--column", "dialogue=Body", "--question", "Why?", "--tags", "tags.csv", "--program", "team"]


@pytest.fixture
def tag(cli, local):
    """The model gives the tags that a row has in capitals, and is unsure only of the row that says MAYBE."""

    def read(prompt, asked):
        names = [(OPTION.findall(lead) or OPTION.findall(prompt))[-1][1] for lead in asked["leads"]]
        against = -0.1 if "MAYBE" in prompt else -30.0
        return [[30.0 if name.upper() in prompt else against] + [0.0] * (len(asked["labels"]) - 1) for name in names]

    local.read = read
    Path("tags.csv").write_text(TAGS)
    with Path("log.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("Created", "Channel", "Body"), *LOG])
    return lambda out, *flags: cli("predict", "log.csv", *ASK, "--out", out, *flags)


def table_rows(page):
    rows = re.findall(r"<tr>(.*?)</tr>", Path(page).read_text(), re.DOTALL)
    cells = (re.findall(r"<t[dh]\b[^>]*>(.*?)</t[dh]>", row, re.DOTALL) for row in rows)
    return [[unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in cells]


def test_a_tag_that_no_row_was_given_is_named(tag):
    assert "no row was given the tag 'hours';" in tag("out.jsonl").err
    Path("tags.csv").write_text(TAGS.partition("hours,")[0])
    assert "no row was given" not in tag("out.csv").err


def test_the_reasons_for_the_selected_tags_stand_apart_from_the_others(tag):
    tag("out.csv", "--explain", "--limit", 1)
    with Path("out.csv").open(encoding="utf-8-sig") as file:
        [row] = csv.DictReader(file)
    assert re.fullmatch(r'late: Turn 1 speaks for it: "My parcel is LATE\."', row["reasons"])
    assert row["reasons_against"] == "broken, or missing | =refund | hours: Nothing in the dialogue bears it out."


def test_the_workbook_has_a_summary_wrapped_text_and_short_numbers(cli, tag):
    tag("out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    assert (book.sheetnames, book.active.title) == (["predictions", "summary"], "predictions")
    summary = {row[0].value: [cell.value for cell in row[1:3]] for row in book["summary"]}
    assert (summary["late"], summary["hours"], summary["Orders"][0]) == ([3, 0.5], [0, 0], 4)
    assert [summary[name][0] for name in ("No tag", "To review", "Failed", "All")] == [1, 2, 1, 6]
    assert all(cell.data_type != "f" for row in book["summary"] for cell in row)
    header, _, _, third, *_ = book.active.rows
    cells = {heading.value: cell for heading, cell in zip(header, third, strict=True)}
    assert cells["Body"].alignment.wrap_text and book.active.row_dimensions[4].height >= 45
    assert cells["confidence"].number_format == cells["probability_late"].number_format == "0.00"
    again = cli("predict", "out.xlsx", *ASK, "--limit", 5)
    assert (again.code, len(again.out.splitlines())) == (0, 5)


@pytest.mark.parametrize("suffix", ["xlsx", "csv", "tsv", "jsonl"])
def test_every_format_gives_the_same_counts(cli, tag, suffix):
    tag(f"out.{suffix}")
    assert cli("report", f"out.{suffix}", "--by", "channel").out == "out.report.html\n"
    rows = table_rows("out.report.html")
    for expected in (
        ["To review", "2", "33%"],
        ["Failed", "1", "17%"],
        ["late", "3", "50%", "0"],
        ["broken, or missing", "2", "33%", "0"],
        ["=refund", "2", "33%", "0"],
        ["Orders", "4", "67%"],
        ["Tag", "email", "chat"],
        ["late", "2 (67%)", "1 (33%)"],
        ["2026-03-03", "2", "2 (100%)", "2 (100%)", "1 (50%)"],
        ["2026-03-04", "0", "0", "0", "0"],
        ["=refund", "late", "2", "100%"],
    ):
        assert expected in rows or sorted(expected) in map(sorted, rows)


def test_the_page_leads_from_a_tag_to_its_examples_and_fits_a_phone(cli, tag, visit):  # noqa: F811
    tag("out.xlsx")
    Path("out.xlsx").chmod(0o600)
    report = Path(cli("report", "out.xlsx", "--by", "Channel").out.strip())
    assert report.stat().st_mode & 0o777 == 0o600
    page = visit(report)
    page.set_viewport_size({"width": 390, "height": 700})
    assert "no row was given the tag 'hours'" in page.inner_text(".warning")
    assert page.locator("figure svg").count() == 2
    page.get_by_role("link", name="broken, or missing").click()
    examples = page.locator(":target")
    assert "The lamp is BROKEN." in examples.inner_text() and HOSTILE in examples.inner_text()
    assert "My parcel" not in examples.inner_text() and 0 <= examples.bounding_box()["y"] < 700
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_options_without_names_are_counted_by_text_or_if_they_vary_by_letter(cli, local, suffix):
    rows = write_questions(Path("rows.jsonl"), questions(8, patterns=("+-+", "++-")))
    options = ["--question", "Why?", "--option", "an apt thing a, or b", "--option", "an odd thing c"]
    for name, flags, expected in (("varied", [], "A"), ("shared", options, "an apt thing a, or b")):
        cli("predict", rows, "--program", "prompt", *flags, "--out", f"{name}.{suffix}")
        assert cli("report", f"{name}.{suffix}").code == 0
        assert [expected, "8", "100%"] in [row[:3] for row in table_rows(f"{name}.report.html")]


def test_what_cannot_be_reported_is_one_line(cli, tag):
    tag("out.csv")
    Path("log.jsonl").write_text(json.dumps({"dialogue": "Hi", "tags": ["late"]}) + "\n")
    assert cli("report", "log.csv").is_one_line_error("log.csv", "rexgot predict")
    assert cli("report", "log.jsonl").is_one_line_error("log.jsonl", "rexgot predict")
    assert cli("report", "missing.csv").is_one_line_error("check the path")
    assert cli("report", "out.csv", "--by", "Team").is_one_line_error("no such column", "Channel")
    assert cli("report", "out.csv", "--column", "time=Channel").is_one_line_error("no date")
    Path("out.csv").write_text(Path("out.csv").read_text().replace("False", "perhaps"))
    assert cli("report", "out.csv").is_one_line_error("line 2", "review is 'perhaps'")


@pytest.mark.parametrize(
    ("cells", "unit", "of_rows"),
    [
        (["03/04/2026", "25/04/2026 09:30", ""], "day", ["2026-04-03", "2026-04-25", None]),
        (["03/04/26", "4/25/26"], "week", ["2026-03-02", "2026-04-20"]),
        ([datetime(2025, 1, 9, 8), "2026-03-31T23:59:00+02:00"], "month", ["2025-01", "2026-03"]),
        ([date(2019, 5, 1), "Tue, 3 Mar 2026 10:00:00 CET", 1772532000000], "year", ["2019", "2026", "2026"]),
    ],
)
def test_dates_are_counted_in_a_unit_that_suits_their_span(cells, unit, of_rows):
    periods = periods_of(cells)
    assert (periods.unit, periods.of_rows) == (unit, of_rows)


def test_neither_the_order_of_day_and_month_is_guessed_nor_a_number_taken_for_a_date():
    with pytest.raises(TwoReadingsError):
        periods_of(["03/04/2026", "05/04/2026"])
    row = {"Phone": "1772532000", "Version": "1.2.10.4", "Body": "Due in March 2026", "Opened": "2026-03-03"}
    assert time_column(list(row), [row]) == "Opened"
