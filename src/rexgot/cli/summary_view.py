"""Scores and troubles in the terminal."""

import json
from collections import Counter
from collections.abc import Container, Iterable, Sequence

from rexgot.cli import terminal
from rexgot.eval.statistics import Estimates
from rexgot.eval.summary import Scorecard, Summary
from rexgot.eval.tables import cautions, column_tables, tag_table
from rexgot.export.columns import Prediction
from rexgot.inference.records import Record

_MOST_SHOWN = 5
_REVIEWED_SHARES = (0.1, 0.2, 0.5)


class Troubles:
    """Counts failures, unparsed paths and warnings, to say each once."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.failed = 0
        self._unparsed = 0
        self._first_errors: list[str] = []
        self._warnings: Counter[str] = Counter()
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        self._unparsed += record.unparsed
        self._warnings.update(record.warnings)
        if record.error:
            self.failed += 1
            if self.failed <= _MOST_SHOWN:
                self._first_errors.append(f"question {record.index + 1} failed: {record.error}")

    def label(self, work: str) -> str:
        """For a progress bar."""
        return f"{work}, {self.failed} failed" if self.failed else work

    def say(self, but: Container[str] = ()) -> None:
        """Print the commonest warnings, except those in `but`, and the first errors."""
        unsaid = [(warning, questions) for warning, questions in self._warnings.most_common() if warning not in but]
        for warning, questions in unsaid[:_MOST_SHOWN]:
            terminal.say(f"warning: {warning} ({questions} of the questions)")
        if self._unparsed:
            terminal.say(f"warning: {self._unparsed} of the paths cast no vote, because a reply could not be parsed")
        for error in self._first_errors:
            terminal.say(error)
        if self.failed:
            terminal.say(f"{self.failed} of the questions failed")


class TagCounts:
    """Counts the rows of each tag, and those with none, to review or without an answer."""

    def __init__(self) -> None:
        self._tags: dict[str, int] | None = None
        self._totals = dict.fromkeys(("No tag", "To review", "Failed", "All"), 0)

    def add(self, prediction: Prediction) -> None:
        self._totals["All"] += 1
        if prediction.tags == []:
            self._totals["No tag"] += 1
        if prediction.review:
            self._totals["To review"] += 1
        if prediction.error:
            self._totals["Failed"] += 1
        if prediction.question:
            self._count_tags(prediction.question.names, prediction.tags or [])

    def _count_tags(self, offered: Sequence[str], selected: Sequence[str]) -> None:
        if self._tags is None:
            self._tags = dict.fromkeys(offered, 0)
        elif self._tags.keys() != set(offered):
            # Options that vary by row are no tags.
            self._tags = {}
        if self._tags:
            for name in selected:
                self._tags[name] += 1

    def show(self, warnings: Sequence[str], to_stderr: bool) -> None:
        tags = sorted((self._tags or {}).items(), key=lambda each: -each[1])
        grid = terminal.table(["Tag", "Rows", "Share"], [])
        for section in (tags, self._totals.items()):
            for name, rows in section:
                grid.add_row(terminal.plain(name), f"{rows:,}", f"{rows / self._totals['All']:.0%}")
            grid.add_section()
        notes = [] if to_stderr else [terminal.plain(f"Warning: {each}") for each in warnings]
        terminal.show(grid, *notes, to_stderr=to_stderr)


def show(card: Scorecard, as_json: bool, difference: Estimates | None = None) -> None:
    """Print the scores, with the paired `difference` from other predictions if there is one."""
    if as_json:
        _print_json(card, difference)
        return
    rows = _score_rows(card)
    if difference:
        rows += [(f"{name.upper()} difference", each.text(signed=True)) for name, each in difference.items()]
    title = "predictions"
    if isinstance(card, Summary):
        title = card.title
        rows += _run_rows(card)
    terminal.show(terminal.table(["", title], rows), "")
    terminal.show_tables([*tag_table(card.diagnostics), *column_tables(card.diagnostics)])


def _print_json(card: Scorecard, difference: Estimates | None) -> None:
    fields = card.model_dump(mode="json")
    if difference:
        fields["difference"] = {name: estimate.model_dump() for name, estimate in difference.items()}
    print(json.dumps(fields, indent=2))


def _score_rows(card: Scorecard) -> list[tuple[str, str]]:
    rows = [("Questions", f"{card.questions}, {card.failed} failed")]
    if card.intervals:
        rows += [
            ("F1", card.intervals["f1"].text()),
            ("EM", card.intervals["em"].text()),
            ("Micro-F1", f"{card.micro_f1:.1f}"),
            ("MCCI F1", f"{card.mcci_f1:.1f}"),
            ("Options a question", f"{card.mean_selected:.2f} selected, {card.mean_right:.2f} right"),
        ]
    exclusions = card.diagnostics.exclusions
    if exclusions and exclusions.gold:
        rows.append(("Lost in step I", f"{exclusions.lost} of {exclusions.gold} right options"))
    review = [each for each in card.diagnostics.review if each.share in _REVIEWED_SHARES]
    if review:
        rows.append(("EM after review", ", ".join(f"{each.em:.1f} at {each.share:.0%} of rows" for each in review)))
    if card.failed:
        rows.append(("EM, failures as misses", f"{card.em_with_failures:.1f}"))
    return rows


def _run_rows(summary: Summary) -> list[tuple[str, str]]:
    """What is known only of our own runs: the prior, the spending and the warnings."""
    select = summary.settings.get("select") or "any"
    cost = "unknown cost" if summary.cost is None else f"${summary.cost:.4f}"
    rows = [
        ("Prior on the count", f"{summary.prior}, select {select}"),
        ("Spent", f"{summary.seconds:.1f} s, {summary.usage.calls} calls, {summary.usage.tokens} tokens, {cost}"),
    ]
    if learning := summary.learning_usage:
        rows.append(("Spent on the shots", f"{learning.calls} calls, {learning.tokens} tokens"))
    return rows + [("Warning", caution) for caution in cautions(summary)]
