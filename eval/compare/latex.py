"""A comparison as `booktabs` tables in the paper's layout: a row per system, and F1 and EM under each data set."""

from collections.abc import Sequence

from rexgot.eval.compare.experiment import shots_label
from rexgot.eval.compare.grid import Comparison, Row
from rexgot.eval.statistics import HEADLINE
from rexgot.eval.tables import Table, latex_text

PREAMBLE = "% Needs \\usepackage{booktabs}.\n"


def results(comparison: Comparison, labels: Sequence[str]) -> str:
    """`labels` names each row's program. The best score of each column is bold."""
    rows, data = comparison.rows, list(dict.fromkeys(row.data for row in comparison.rows))
    with_shots = len({(row.shots, row.own_demos) for row in rows}) > 1
    systems: dict[str, dict[str, dict[str, Row]]] = {}
    for label, row in zip(labels, rows, strict=True):
        name = label + f", {shots_label(row.shots, row.own_demos)}" * with_shots
        systems.setdefault(row.lm, {}).setdefault(name, {})[row.data] = row
    body = []
    for lm, own in systems.items():
        body += [r"\midrule", _line([rf"\multicolumn{{{1 + 2 * len(data)}}}{{l}}{{\textit{{{latex_text(lm)}}}}}"])]
        for name, by_data in own.items():
            cells = (_score(by_data.get(each), metric, rows) for each in data for metric in HEADLINE)
            body.append(_line([latex_text(name), *cells]))
    seeds = max(len(row.runs) for row in rows)
    caption = f"{comparison.title}. Scores in percent" + f", as mean ± standard deviation over {seeds} seeds" * (
        seeds > 1
    )
    caption += ". A dagger marks a run with failed questions, which its scores leave out" * any(
        row.failed for row in rows
    )
    return _table(caption + ".", data, body)


def published(table: Table) -> str:
    """Its cells hold F1 / EM."""
    lines = [
        _line([latex_text(name), *(part for cell in cells for part in cell.split(" / "))])
        for name, *cells in table.rows
    ]
    return _table(table.caption + ".", table.header[1:], [r"\midrule", *lines])


def _score(row: Row | None, metric: str, rows: Sequence[Row]) -> str:
    if row is None or not row.scores:
        return "--"
    value = row.scores[metric].value
    best = max(other.scores[metric].value for other in rows if other.data == row.data and other.scores)
    text = rf"\textbf{{{value:.1f}}}" if value == best else f"{value:.1f}"
    spread = rf"{{\scriptsize$\,\pm\,${row.spread[metric]:.1f}}}" if metric in row.spread else ""
    return text + spread + r"$^\dagger$" * bool(row.failed)


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _table(caption: str, groups: Sequence[str], body: Sequence[str]) -> str:
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{latex_text(caption)}}}\smallskip",
        rf"\begin{{tabular}}{{l{'cc' * len(groups)}}}",
        r"\toprule",
        _line(["", *(rf"\multicolumn{{2}}{{c}}{{{latex_text(group)}}}" for group in groups)]),
        " ".join(rf"\cmidrule(lr){{{2 * place + 2}-{2 * place + 3}}}" for place in range(len(groups))),
        _line(["System", *["F1", "EM"] * len(groups)]),
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
