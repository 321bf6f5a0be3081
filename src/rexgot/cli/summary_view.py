"""Scores and troubles in the terminal."""

import json
from collections import Counter
from collections.abc import Container, Iterable, Sequence

from rexgot.cli import terminal
from rexgot.eval.score_tables import column_tables, scores_table, tag_table
from rexgot.eval.statistics import Estimates
from rexgot.eval.summary import Scorecard, Summary
from rexgot.export.columns import Prediction
from rexgot.inference.records import Record

_MOST_SHOWN = 5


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


def show(card: Scorecard, as_json: bool, difference: Estimates | None = None, finding: str = "") -> None:
    """Print the scores. `difference` is the paired one from other predictions, and `finding` says it in words."""
    if as_json:
        _print_json(card, difference)
        return
    scores = scores_table(card, card.title if isinstance(card, Summary) else "predictions", difference)
    terminal.show(terminal.table(scores.header, scores.rows), "")
    if finding:
        terminal.show(terminal.plain(finding), "")
    terminal.show_tables([*tag_table(card.diagnostics), *column_tables(card.diagnostics)])


def _print_json(card: Scorecard, difference: Estimates | None) -> None:
    fields = card.model_dump(mode="json")
    if difference:
        fields["difference"] = {name: estimate.model_dump() for name, estimate in difference.items()}
    print(json.dumps(fields, indent=2))
