"""Tag sheets, and review sheets read back as labels."""

import json
from pathlib import Path

import pytest

from rexgot import load_data
from rexgot.data.tags import read_tags
from rexgot.errors import InputError
from rexgot.eval.compare.experiment import Experiment
from rexgot.question import Task
from tests.data.test_formats import as_csv, saved, workbook
from tests.data.test_ordinary_files import CASES, gold

TREE = "Tag;Description;PARENT\nlate;A delivery is late.;Delivery\nbroken;;\ndelivery;It is about a delivery.;\n"
DESCRIBED = {"late": "A delivery is late.", "broken": "A product is broken."}
OFFERED = json.dumps([{"name": name, "description": text} for name, text in DESCRIBED.items()])
REVIEW = [
    ["Ticket", "dialogue", "question", "options", "late", "broken", "checked"],
    [1, "A: Cracked.\nB: Sorry.", "Why?", OFFERED, None, "x", "x"],
    [2, "Slow.", "Why?", OFFERED, "x", "maybe", None],
    [3, "Thanks.", "Why?", OFFERED, None, None, "X"],
]


def parts(options):
    return [(option.name, str(option), option.parent) for option in options]


def test_parents_without_rows_of_their_own_are_headings():
    tags = read_tags(CASES / "taxonomy.xlsx")
    assert len(tags) == 34 and parts(tags)[0] == ("double_charge", "The customer was charged twice.", "Billing")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tags.csv", "name\nlate_delivery\nbroken"),
        ("tags.txt", "late_delivery\nbroken\n"),
        ("tags.json", '["late_delivery", "broken"]'),
        ("tags.json", '{"late_delivery": "", "broken": null}'),
        ("tags.json", '{"tags": [{"Name": "late_delivery"}, {"Name": "broken"}]}'),
        ("tags.jsonl", '{"tag": "late_delivery"}\n{"tag": "broken"}'),
    ],
)
def test_bare_names_in_any_format(name, text):
    expected = [("late_delivery", "late delivery", None), ("broken", "broken", None)]
    assert parts(read_tags(saved(name, text))) == parts(read_tags(["late_delivery", "broken"])) == expected


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("name,parent\na,b\nb,a", "parents run in a circle"),
        ("name,parent\nlate,delivery\nlost,parcels\ndelivery,", "the parent 'parcels' is no tag"),
        ("name,parent\nlate,delivrey\ndelivery,", "the parent 'delivrey' is no tag"),
        ("name\nlate_delivery\nLate delivery", "are the same name"),
        ("name,description\n,It is late.", "line 2: the tag has no name"),
        ("name,descripton\nlate,It is late.", "looks like description"),
        ("label\nlate", "no header row has a column 'name'"),
        ("name\n", "has no tags"),
        ("name\n" + "a\n" * 201, "too many tags"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_tag_sheet_is_refused(text, complaint):
    with pytest.raises(InputError, match=complaint):
        read_tags(saved("tags.csv", text))


def test_gold_is_given_by_name_or_description_and_a_child_implies_its_parent():
    rows = [{"text": "Hi.", "tags": label} for label in ("Late", "broken | A delivery is late.", ["delivery"])]
    questions = load_data(rows, question="Why?", tags=saved("tags.csv", TREE))
    assert gold(questions) == [["late", "delivery"], ["late", "broken", "delivery"], ["delivery"]]


def test_a_review_sheet_needs_no_flags_and_only_checked_rows_are_labels():
    questions = load_data(workbook(review=REVIEW), labelled=True)
    assert gold(questions) == [["broken"], []] and questions[0].options == list(DESCRIBED.values())
    assert gold(load_data("rows.xlsx")) == [["broken"], None, []]
    with pytest.raises(InputError, match="none that is ticked as checked"):
        load_data(workbook(review=REVIEW[:3:2]), labelled=True)


@pytest.mark.parametrize(
    "rows",
    [
        REVIEW[:2],
        [["text", "late", "broken"], ["Cracked.", 0, 1]],
        [["text", "options", "answer"], ["Cracked.", "(A) A delivery is late.\n(B) A product is broken.", "B"]],
    ],
)
def test_a_row_keeps_only_the_tags_that_it_was_judged_for(rows):
    tags = {"hours": "They ask for opening hours.", **dict(reversed(DESCRIBED.items()))}
    (question,) = load_data(saved("rows.csv", as_csv(rows)), question="Why?", tags=tags, labelled=True)
    assert (question.names, question.answer) == (["broken", "late"], [0])


def test_old_rows_get_new_descriptions_lose_removed_tags_and_count_an_added_column():
    rows = [[*REVIEW[0], "hours"], [*REVIEW[1], "x"], [*REVIEW[3], None]]
    first, second = load_data(saved("rows.csv", as_csv(rows)), tags={"late": "It is overdue.", "hours": ""})
    assert first.options == second.options == ["It is overdue.", "hours"]
    assert (first.answer, second.answer) == ([1], [])


def test_tags_replace_a_programs_list_and_do_not_mix_with_options():
    rows, task = [{"text": "Hi."}], Task(question="Why?", options=["old"])
    assert load_data(rows, task=task, tags=DESCRIBED)[0].names == ["late", "broken"]
    with pytest.raises(InputError, match="leave out --tags or --option"):
        load_data(rows, question="Why?", options=["old"], tags=DESCRIBED)


def test_the_flag_and_a_grids_key(cli):
    Path("grid").mkdir()
    tags, rows = saved("grid/tags.csv", TREE), saved("rows.csv", "text\nHi.")
    assert "(A) late: A delivery is late." in cli("check", rows, "--question", "Why?", "--tags", tags).out
    grid = saved("grid/grid.toml", 'programs = "prompt"\ndata = "rows.csv"\nlayout = {tags = "tags.csv"}')
    assert Path(Experiment.read(Path(grid)).layout.tags) == Path(tags)
