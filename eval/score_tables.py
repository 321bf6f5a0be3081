"""The tables of a run's scores, for the terminal, the page and a notebook."""

from collections.abc import Mapping

from rexgot.eval.diagnostics import Diagnostics, Slice, TagScores
from rexgot.eval.headline import METRIC_NAMES, metrics_in_order
from rexgot.eval.statistics import Estimates
from rexgot.eval.summary import Scorecard, Summary
from rexgot.eval.tables import Link, Table

_REVIEWED_SHARES = (0.1, 0.2, 0.5)
_PRIORS = {
    "shipped": "the built-in estimate",
    "learned": "learned from labels",
    "none": "not estimated",
    None: "not recorded",
}


def cautions(summary: Summary) -> list[str]:
    """What a reader of the scores should know of the whole run."""
    notes = list(summary.warnings)
    if summary.skipped_rows:
        notes.append(f"{summary.skipped_rows} invalid rows were skipped")
    return notes


def score_text(score: float | None) -> str:
    return "none" if score is None else f"{score:.1f}"


def estimate_text(card: Scorecard, metric: str) -> str:
    """The score with its interval, if it has one."""
    return card.intervals[metric].text() if metric in card.intervals else score_text(getattr(card, metric))


def scores_table(card: Scorecard, title: str, difference: Estimates | None = None) -> Table:
    """A row for each figure, with the paired `difference` from other predictions if there is one."""
    metrics = metrics_in_order(card.diagnostics.on_tags)
    rows = [("Questions", f"{card.questions}, {card.failed} failed")]
    if card.intervals:
        rows += [(METRIC_NAMES[metric], estimate_text(card, metric)) for metric in metrics]
        rows.append(("MCCI F1", score_text(card.mcci_f1)))
    rows += _behaviour_rows(card)
    if difference:
        rows += [(f"{METRIC_NAMES[metric]} difference", difference[metric].text(signed=True)) for metric in metrics]
    if isinstance(card, Summary):
        rows += _run_rows(card)
    return Table("", ["", title], rows)


def _behaviour_rows(card: Scorecard) -> list[tuple[str, str]]:
    rows = []
    if card.mean_selected is not None:
        rows.append(("Options a question", f"{card.mean_selected:.2f} selected, {card.mean_right:.2f} right"))
    exclusions = card.diagnostics.exclusions
    if exclusions and exclusions.gold:
        excluded = f"{exclusions.right_excluded} of {exclusions.right_options} right options, over all paths"
        rows.append(("Excluded in step I", excluded))
        rows.append(("Lost in step I", f"{exclusions.lost} of {exclusions.gold} right options never came back"))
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
        ("Answer count", f"{_PRIORS[summary.prior]}; select {select}"),
        ("Spent", f"{summary.usage.calls} calls, {summary.usage.tokens} tokens, {cost}"),
        ("Time", "not measured, since replies may be cached" if summary.cached else f"{summary.seconds:.1f} s"),
    ]
    if learning := summary.learning_usage:
        rows.append(("Spent on the shots", f"{learning.calls} calls, {learning.tokens} tokens"))
    return rows + [("Warning", caution) for caution in cautions(summary)]


def tag_table(found: Diagnostics) -> list[Table]:
    """Each tag's scores, the worst first; or no table if the options are not tags."""
    if not found.by_tag:
        return []
    partly_judged = any(scores.judged for scores in found.by_tag.values())
    header = ["Tag", METRIC_NAMES["micro_f1"], "Precision", "Recall", "Support", "Missed", "Wrongly given"]
    if partly_judged:
        header.append("Rows judged")
    header.append("Confused with")
    rows = []
    for tag, scores in sorted(found.by_tag.items(), key=lambda each: _worst_first(each[1])):
        row = [
            Link(tag, tag=tag),
            *map(score_text, (scores.f1, scores.precision, scores.recall)),
            str(scores.support),
            _error_count(scores.missed, tag, "missed"),
            _error_count(scores.wrongly_given, tag, "wrongly-given"),
        ]
        if partly_judged:
            row.append(str(scores.judged or "all"))
        row.append(", ".join(f"{other} ({count})" for other, count in found.confusions.get(tag, {}).items()))
        rows.append(row)
    return [Table("By tag. The worst comes first.", header, rows)]


def _worst_first(scores: TagScores) -> tuple[bool, float, int]:
    """A tag that was never right and never given comes last."""
    return scores.f1 is None, scores.f1 or 0.0, -scores.support


def _error_count(count: int | None, tag: str, show: str) -> str:
    """A count that leads to its rows."""
    if count is None:
        return ""
    return Link(count, tag=tag, show=show) if count else "0"


def column_tables(found: Diagnostics) -> list[Table]:
    return [slice_table(f"By {name}.", name, slices, found.on_tags) for name, slices in found.by_column.items()]


def slice_table(caption: str, heading: str, slices: Mapping[str, Slice], on_tags: bool) -> Table:
    metrics = metrics_in_order(on_tags)
    rows = [
        [name, str(each.questions), *(score_text(getattr(each, metric)) for metric in metrics)]
        for name, each in slices.items()
    ]
    return Table(caption, [heading, "Questions", *(METRIC_NAMES[metric] for metric in metrics)], rows)
