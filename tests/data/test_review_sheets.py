"""Review sheets as people edit them: each gives exactly the checked labels, or is refused."""

import csv
import random
from collections import Counter
from pathlib import Path

import openpyxl
import pytest

from rexgot import Question, load_data
from rexgot.cli.options import Reading
from rexgot.cli.reading import read_rounds, show_tag_counts
from rexgot.data.labels import merged, tag_counts
from rexgot.errors import InputError
from rexgot.option import Option
from rexgot.question import Task
from tests.cli.test_review import correct
from tests.conftest import ROOT
from tests.data.test_formats import as_csv, saved, workbook
from tests.data.test_ordinary_files import CASES
from tests.fakes import OPTION, write_questions

TAGS = ["late_delivery", "broken_product", "refund", "double_charge"]
MORE_TAGS = ROOT / "examples/tags-2.csv"


def table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def good():
    """The header and the first three rows of a sheet in which every row is checked."""
    return table(CASES / "review-good.csv")[:4]


def with_column(rows, name, cells, place=None):
    place = len(rows[0]) if place is None else place
    return [[*row[:place], cell, *row[place:]] for row, cell in zip(rows, [name, *cells], strict=True)]


def without(rows, *names):
    return [[cell for name, cell in zip(rows[0], row, strict=True) if name not in names] for row in rows]


def renamed(rows, old, new):
    return [[new if name == old else name for name in rows[0]], *rows[1:]]


def labels(questions):
    """Whether each row has each tag that it was judged for."""
    assert len({each.dialogue_key for each in questions}) == len(questions)
    return {
        ("\n".join(each.dialogue), name): index in each.gold
        for each in questions
        for index, name in enumerate(each.names)
    }


def read(rows, **layout):
    return load_data(saved("review.csv", as_csv(rows)), labelled=True, **layout)


def test_an_added_answer_column_never_overrides_the_ticks():
    path = CASES / "review-correct-answer-column.csv"
    with pytest.raises(InputError, match=r"line 2: .*column Correct answer and the ticks \(broken_product, refund\)"):
        load_data(path, labelled=True)
    assert load_data(path, labelled=True, columns={"answer": ""}) == load_data(CASES / "review-good.csv")


@pytest.mark.parametrize("name", ["Correct answer", "Answer", "label", "tags", "Gold", "Answer 2"])
def test_an_added_answer_column_may_be_blank_or_agree(name):
    assert read(with_column(good(), name, ["refund, broken product", "", ""])) == read(good())
    with pytest.raises(InputError, match=f"line 4: answer: the column {name} and the ticks"):
        read(with_column(good(), name, ["", "", "none"]))


def test_a_label_column_of_the_log_is_no_correction():
    assert read(renamed(good(), "Channel", "label")) == read(good())


def test_a_plain_tables_answer_and_ticks_must_agree_too():
    rows = [["text", "answer", "late", "lost"], ["Hi", "late", 1, 0], ["Yo", "", 0, 1], ["Bye", "late", 0, 1]]
    asked = {"question": "Why?", "options": ["late", "lost"]}
    assert [each.answer for each in read(rows[:3], **asked)] == [[0], [1]]
    with pytest.raises(InputError, match=r"line 4: answer: the column answer and the ticks \(lost\) differ"):
        read(rows, **asked)


def test_rounds_merge_tag_by_tag():
    first, second = (str(CASES / name) for name in ("review-good.csv", "review-round2-one-column.csv"))
    questions = read_rounds([first, second], Reading())
    assert labels(questions) == labels(load_data(first)) | labels(load_data(second))
    assert {tuple(each.names) for each in questions} == {tuple(TAGS)}


def test_rounds_that_each_judge_other_rows_for_one_tag_still_share_their_tags():
    header, *rows = good()
    sheets = [[header, rows[0]], without([header, rows[1]], *TAGS[1:]), without([header, rows[2]], *TAGS[:3])]
    questions = read_rounds([saved(f"{n}.csv", as_csv(sheet)) for n, sheet in enumerate(sheets)], Reading())
    assert [option.name for option in Task.of(questions).options] == TAGS


def test_a_later_no_to_a_parent_is_a_no_to_its_children():
    tags = [Option("delivery"), Option("late", parent="delivery"), Option("refund")]
    earlier = Question(dialogue=["Hi"], question="Why?", options=tags, answer=[0, 1, 2])
    later = Question(dialogue=["Hi"], question="Why?", options=tags[:1], answer=[])
    assert [each.answer for each in merged([earlier], [later], has_tags=True)] == [[2]]


def test_a_question_with_other_options_is_another_question():
    earlier = Question(dialogue=["Hi"], question="Why?", options=["Tea", "Cake"], answer=[0])
    later = Question(dialogue=["Hi"], question="Why?", options=["Rain", "Snow"], answer=[1])
    assert merged([earlier], [later], has_tags=False) == [earlier, later]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("review-renamed-tag.csv", "line 2: the tag 'refund' has no column, and 'money_back' is no tag"),
        ("review-duplicate-column.csv", "'refund' has two columns"),
        ("review-new-tag-column.csv", r"line \d+: 'opening_hours' is ticked, but is no tag; pass --tags"),
    ],
)
@pytest.mark.parametrize("skip_invalid", [False, True])
def test_columns_with_two_readings_are_refused(name, complaint, skip_invalid):
    with pytest.raises(InputError, match=complaint):
        load_data(CASES / name, labelled=True, skip_invalid=skip_invalid)


def test_a_tag_that_is_renamed_in_the_tag_sheet_too_keeps_its_ticks():
    tags = {"money_back": "The customer wants a refund."}
    for rows in (good(), renamed(good(), "refund", "money_back")):
        assert [(each.names, each.answer) for each in read(rows, tags=tags)] == [(["money_back"], [0])] * 3


def test_a_repeated_row_counts_once_and_is_refused_if_its_ticks_differ():
    rows = good()
    assert read([*rows, rows[1]]) == read(rows)
    other = [*rows[1][:2], "x", *rows[1][3:]]
    with pytest.raises(InputError, match=r"line 5: repeats the dialogue of review.csv, line 2, but differs on 'late"):
        read([*rows, other], skip_invalid=True)


def test_every_checked_row_counts_for_a_new_tags_column():
    questions = load_data(CASES / "review-new-tag-column.csv", tags=MORE_TAGS, labelled=True)
    assert tag_counts(questions)["opening_hours"] == (3, len(questions) - 3, 0)


@pytest.mark.parametrize("blank_as_none", [False, True])
@pytest.mark.parametrize("rows", [renamed(good(), "checked", "done"), without(good(), "checked")])
def test_no_row_is_a_label_without_the_column_checked(rows, blank_as_none):
    with pytest.raises(InputError, match="has no column checked; call the column that marks") as refusal:
        read(rows, blank_as_none=blank_as_none)
    assert "blank-as-none" not in str(refusal.value)


def test_a_sheet_with_other_columns_cannot_be_pasted_below():
    with pytest.raises(InputError, match="line 5: is the header of a table with other columns"):
        read(good() + without(good(), "refund"))


def test_a_cell_that_is_no_tick_is_named():
    rows = good()
    rows[2][4] = "?"
    with pytest.raises(InputError, match=r"line 3: answer: '\?' is no yes or no; under refund"):
        read(rows)


@pytest.mark.parametrize("text", [("Late. " * 6000)[:32_767], ("Late. " * 6000)[:32_761] + " [cut]"], ids=range(2))
def test_a_dialogue_that_a_spreadsheet_cut_is_no_label(text):
    rows = good()
    rows[1][0] = text
    with pytest.raises(InputError, match="row 2: dialogue was cut"):
        load_data(workbook(review=rows), labelled=True)
    rows[1][1] = ""
    assert len(load_data(workbook(review=rows), labelled=True)) == 2


@pytest.fixture
def review(cli, local):
    """Writes the review sheet of some dialogues."""

    def write(dialogues, name, *flags, tags=("late", "lost")):
        options = [Option(tag, f"an odd thing {tag}") for tag in tags]
        rows = [Question(dialogue=turns, question="Why?", options=options) for turns in dialogues]
        log = write_questions(Path("log.jsonl"), rows)
        assert cli("predict", log, "--program", "prompt", "--review-out", name, *flags).code == 0
        return name

    return write


@pytest.mark.parametrize("name", ["review.xlsx", "review.csv"])
def test_any_dialogue_comes_back_whole(review, name):
    dialogues = [[f"A: ={'😀' * 20} {'x' * 200}{n}" for n in range(200)], ["[...]"], ['["a", "b"]'], ["[12]"], ["{}"]]
    correct(review(dialogues, name), lambda row: {"checked": "x"})
    assert sorted(each.dialogue for each in load_data(name, labelled=True)) == sorted(dialogues)


def test_a_long_dialogue_whose_last_part_was_deleted_is_no_label(review):
    correct(review([["x" * 40_000]], "review.xlsx"), lambda row: {"checked": "x"})
    book = openpyxl.load_workbook("review.xlsx")
    book.active.delete_cols(book.active.max_column)
    book.save("review.xlsx")
    with pytest.raises(InputError, match="dialogue was cut"):
        load_data("review.xlsx", labelled=True)


def test_the_sheet_is_spread_over_the_tags_and_has_the_nearest_rows_of_one_that_never_fires(review, local):
    def read_logits(prompt, asked):
        """The model hesitates over `common`, is sure of `rare`, and comes nearest to `never` in one sure row."""
        lean = {"common": 0.1 if "Usual" in prompt else -9, "rare": 5 if "Rare" in prompt else -9, "never": -9}
        if "Nearly" in prompt:
            lean["never"] = -4
        if asked["labels"][0] != "yes":
            return [[*lean.values(), *[0.0] * (len(asked["labels"]) - 3)]]
        tags = [(OPTION.findall(lead) or OPTION.findall(prompt))[-1][1] for lead in asked["leads"]]
        return [[lean[tag], *[0.0] * (len(asked["labels"]) - 1)] for tag in tags]

    local.read = read_logits
    texts = [*(f"Usual {n % 15}" for n in range(20)), "Plain", "Rare", "Nearly"]
    flags = ["--review-rows", 6, "--program", "team"]
    name = review([[text] for text in texts], "review.csv", *flags, tags=["common", "rare", "never"])
    chosen = [row[0] for row in table(name)[1:]]
    assert len(set(chosen)) == 6 and {"Rare", "Nearly"} < set(chosen) and chosen[0].startswith("Usual")


def test_the_labels_of_each_tag_are_counted(capsys):
    show_tag_counts(read(good())[:2] + read(without(good(), "late_delivery"))[2:])
    shown = [line.split() for line in capsys.readouterr().err.splitlines()]
    assert ["late_delivery", "1", "1", "1"] in shown and ["refund", "3", "0", "0"] in shown


class Reviewer:
    """Edits one sheet at random, and remembers what the edits mean.

    Attributes:
        tag_of: The tag whose ticks each column holds, whatever the column is called by now.
        is_unclear: Whether an edit may have left two readings.
    """

    def __init__(self, rng, sheet):
        self.rng = rng
        self.names = list(sheet[0])
        self.titles = {name: name for name in self.names}
        self.rows = [dict(zip(self.names, row, strict=True)) for row in rng.sample(sheet[1:], 6)]
        self.tag_of = {tag: tag for tag in TAGS}
        self.is_unclear = False
        for row in self.rows:
            row |= {tag: self.tick() for tag in TAGS} | {"checked": rng.choice(["x", "x", "X", ""])}

    def tick(self):
        return self.rng.choice(["x", "X", "1", "yes", "", "", "", "0"])

    def add_column(self, title, cell):
        key = f"added {len(self.titles)}"
        self.titles[key] = title
        self.names.insert(self.rng.choice([2, 3, len(self.names)]), key)
        for row in self.rows:
            row[key] = cell(row)
        return key

    def sort_rows(self):
        self.rng.shuffle(self.rows)

    def sort_columns(self):
        self.rng.shuffle(self.names)

    def delete_row(self):
        self.rows.pop()

    def repeat_row(self):
        self.rows.append(dict(self.rng.choice(self.rows)))

    def repeat_row_with_other_ticks(self):
        self.rows.append(self.rng.choice(self.rows) | {key: self.tick() for key in self.tag_of})

    def add_row(self):
        ticks = {key: self.tick() for key in self.tag_of}
        self.rows.insert(0, {"dialogue": f"Typed in {self.rng.random()}", "checked": "x", **ticks})

    def delete_tag_column(self):
        # A repeated column whose original is deleted would be the tag's own.
        if len(self.tag_of) > 1 and not self.is_unclear:
            key = self.rng.choice(list(self.tag_of))
            self.names.remove(key)
            del self.tag_of[key]

    def delete_other_column(self):
        self.names.remove(self.rng.choice([name for name in self.names if name in OTHER_COLUMNS]))

    def respell_column(self):
        key = self.rng.choice([*self.tag_of, "checked"])
        self.titles[key] = self.titles[key].replace("_", " ").title()

    def rename_column(self):
        self.titles[self.rng.choice([*self.tag_of, "checked"])] = self.rng.choice(["done", "money back", "other one"])
        self.is_unclear = True

    def repeat_column(self):
        key = self.rng.choice([*self.tag_of, "checked"])
        self.add_column(self.titles[key], lambda row: self.tick())
        self.is_unclear = True

    def add_notes(self):
        self.add_column("Notes", lambda row: "Ask Ann.")

    def add_answers(self):
        self.add_column(self.rng.choice(["Correct answer", "label"]), lambda row: self.rng.choice(["", *TAGS]))
        self.is_unclear = True

    def add_tag(self):
        if "opening_hours" not in self.tag_of.values():
            self.tag_of[self.add_column("opening_hours", lambda row: self.tick())] = "opening_hours"

    def labels(self):
        """Every label that a checked row gives. A row that was repeated with other ticks gives both."""
        checked = [row for row in self.rows if row["checked"]]
        return {
            ((row["dialogue"], tag), row[key] not in ("", "0")) for row in checked for key, tag in self.tag_of.items()
        }

    def save(self, number):
        rows = [[self.titles[name] for name in self.names], *([*map(row.get, self.names)] for row in self.rows)]
        if self.rng.random() < 0.05:
            return Path(workbook(review=rows)).replace(f"{number}.xlsx").name
        return saved(f"{number}.csv", as_csv(rows, delimiter=self.rng.choice(",;")))


OTHER_COLUMNS = ["model's answer", "confidence", "Ticket", "Channel", "Body", "row", "warnings", "target"]
CLEAR_EDITS = [
    *(Reviewer.sort_rows, Reviewer.delete_row, Reviewer.repeat_row, Reviewer.add_row),
    *(Reviewer.sort_columns, Reviewer.delete_tag_column, Reviewer.delete_other_column, Reviewer.respell_column),
    *(Reviewer.add_notes, Reviewer.add_tag),
]
UNCLEAR_EDITS = [
    Reviewer.repeat_row_with_other_ticks,
    Reviewer.rename_column,
    Reviewer.repeat_column,
    Reviewer.add_answers,
]


def reviewed(seed, sheet):
    """The outcome of one to three rounds: `read` if they gave exactly the checked labels, or else `refused`."""
    rng = random.Random(seed)
    files, expected = [], {}
    may_be_refused = must_be_refused = False
    for number in range(rng.randint(1, 3)):
        reviewer = Reviewer(rng, sheet)
        for edit in rng.choices(CLEAR_EDITS * 3 + UNCLEAR_EDITS, k=rng.randint(0, 4)):
            edit(reviewer)
        files.append(reviewer.save(number))
        given = reviewer.labels()
        must_be_refused |= len(dict(given)) < len(given) or not given
        may_be_refused |= reviewer.is_unclear or must_be_refused
        expected |= dict(given)
    has_new_tag = any(tag == "opening_hours" for _, tag in expected)
    try:
        questions = read_rounds(files, Reading(tags=MORE_TAGS if has_new_tag or rng.random() < 0.3 else None))
    except InputError as error:
        assert may_be_refused and "\n" not in str(error), (seed, error)
        return "refused"
    assert not must_be_refused and labels(questions) == expected, seed
    return "read"


def test_edited_rounds_give_exactly_the_checked_labels_or_are_refused():
    sheet = table(CASES / "review-good.csv")[:11]
    outcomes = Counter(reviewed(seed, sheet) for seed in range(120))
    assert outcomes["read"] > 60 and outcomes["refused"] > 15
