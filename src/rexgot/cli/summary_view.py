"""Scores and troubles in the terminal."""

import json
from collections import Counter
from collections.abc import Iterable

from rexgot.cli import terminal
from rexgot.eval.records import Record
from rexgot.eval.statistics import Estimates
from rexgot.eval.summary import Scorecard, Summary
from rexgot.eval.tables import tag_table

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

    def say(self) -> None:
        for warning, questions in self._warnings.most_common(_MOST_SHOWN):
            terminal.say(f"warning: {warning} ({questions} of the questions)")
        if self._unparsed:
            terminal.say(f"warning: {self._unparsed} paths cast no vote, because a reply could not be parsed")
        for error in self._first_errors:
            terminal.say(error)
        if self.failed:
            terminal.say(f"{self.failed} questions failed")


def show(card: Scorecard, as_json: bool, difference: Estimates | None = None) -> None:
    if as_json:
        paired = {"difference": {name: each.model_dump() for name, each in difference.items()}} if difference else {}
        print(json.dumps(card.model_dump(mode="json") | paired, indent=2))
        return
    rows = [("Questions", f"{card.questions}, {card.failed} failed")]
    if card.intervals:
        rows += [
            ("F1", card.intervals["f1"].text()),
            ("EM", card.intervals["em"].text()),
            ("Micro-F1", f"{card.micro_f1:.1f}"),
            ("MCCI F1", f"{card.mcci_f1:.1f}"),
            ("Options a question", f"{card.mean_selected:.2f} selected, {card.mean_right:.2f} right"),
        ]
    if (exclusions := card.diagnostics.exclusions) and exclusions.gold:
        rows.append(("Lost in step I", f"{exclusions.lost} of {exclusions.gold} right options"))
    if review := [each for each in card.diagnostics.review if each.share in _REVIEWED_SHARES]:
        rows.append(("EM after review", ", ".join(f"{each.em:.1f} at {each.share:.0%} of rows" for each in review)))
    if card.failed:
        rows.append(("EM, failures as misses", f"{card.em_with_failures:.1f}"))
    rows += [(f"{name.upper()} difference", each.text(signed=True)) for name, each in (difference or {}).items()]
    title = "predictions"
    if isinstance(card, Summary):
        title = card.title
        rows.append(("Prior on the count", f"{card.prior}, select {card.settings.get('select') or 'any'}"))
        cost = "unknown cost" if card.cost is None else f"${card.cost:.4f}"
        rows.append(("Spent", f"{card.seconds:.1f} s, {card.usage.calls} calls, {card.usage.tokens} tokens, {cost}"))
    terminal.show(terminal.table(["", title], rows), "")
    terminal.show_tables(tag_table(card.diagnostics))
