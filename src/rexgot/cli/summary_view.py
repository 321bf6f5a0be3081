"""Scores and troubles in the terminal."""

import json
from collections import Counter
from collections.abc import Container, Iterable

from rexgot.cli import terminal
from rexgot.eval.score_tables import column_tables, scores_table, tag_table
from rexgot.eval.statistics import Estimates
from rexgot.eval.summary import Scorecard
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


def show(card: Scorecard, title: str, as_json: bool, difference: Estimates | None = None, finding: str = "") -> None:
    """Print the scores. `difference` is the paired one from other predictions, and `finding` says it in words."""
    if as_json:
        _print_json(card, difference)
        return
    scores = scores_table(card, title, difference)
    terminal.show(terminal.table(scores.header, scores.rows), "")
    if finding:
        terminal.show(terminal.plain(finding), "")
    terminal.show_tables([*tag_table(card.diagnostics), *column_tables(card.diagnostics)])


def _print_json(card: Scorecard, difference: Estimates | None) -> None:
    fields = card.model_dump(mode="json")
    if difference:
        fields["difference"] = {name: estimate.model_dump() for name, estimate in difference.items()}
    print(json.dumps(fields, indent=2))
