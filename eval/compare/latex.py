"""A comparison as `booktabs` tables in the paper's layout: a row per system, and two scores under each data set."""

from collections.abc import Mapping, Sequence

from rexgot.eval.compare.experiment import shots_label
from rexgot.eval.compare.grid import Comparison, Row
from rexgot.eval.headline import METRIC_NAMES, headline
from rexgot.eval.tables import Table, latex_text

PREAMBLE = "% Needs \\usepackage{booktabs}.\n"


def results(comparison: Comparison, labels: Sequence[str]) -> str:
    """The table of our own runs. `labels` names each row's program. The best score of each column is bold."""
    rows = comparison.rows
    with_tags = {row.data for row in rows if row.diagnostics.on_tags}
    metrics = {row.data: headline(row.data in with_tags) for row in rows}
    columns = 1 + 2 * len(metrics)
    body = []
    for lm, systems in _by_model(rows, labels).items():
        body += [r"\midrule", _line([rf"\multicolumn{{{columns}}}{{l}}{{\textit{{{latex_text(lm)}}}}}"])]
        for name, by_data in systems.items():
            cells = (_score(by_data.get(data), metric, rows) for data in metrics for metric in metrics[data])
            body.append(_line([latex_text(name), *cells]))
    return _table(_caption(comparison), metrics, body)


def _by_model(rows: Sequence[Row], labels: Sequence[str]) -> dict[str, dict[str, dict[str, Row]]]:
    """The rows by model, then by system, then by data set. A system's name has its shots only if they vary."""
    shots_vary = len({(row.shots, row.own_demos, row.learned) for row in rows}) > 1
    models: dict[str, dict[str, dict[str, Row]]] = {}
    for label, row in zip(labels, rows, strict=True):
        name = f"{label}, {shots_label(row.shots, row.own_demos, row.learned)}" if shots_vary else label
        systems = models.setdefault(row.lm, {})
        systems.setdefault(name, {})[row.data] = row
    return models


def _caption(comparison: Comparison) -> str:
    caption = f"{comparison.title}. Scores in percent"
    seeds = max(len(row.runs) for row in comparison.rows)
    if seeds > 1:
        caption += f", as mean ± standard deviation over {seeds} seeds"
    if any(row.failed for row in comparison.rows):
        caption += ". A dagger marks a run with failed questions, which its scores leave out"
    return caption + "."


def published(table: Table) -> str:
    """A table of published figures, whose cells each hold F1 / EM."""
    lines = [
        _line([latex_text(name), *(part for cell in cells for part in cell.split(" / "))])
        for name, *cells in table.rows
    ]
    return _table(table.caption + ".", dict.fromkeys(table.header[1:], ("f1", "em")), [r"\midrule", *lines])


def _score(row: Row | None, metric: str, rows: Sequence[Row]) -> str:
    if row is None or not row.scores:
        return "--"
    value = row.scores[metric].value
    best = max(other.scores[metric].value for other in rows if other.data == row.data and other.scores)
    text = rf"\textbf{{{value:.1f}}}" if value == best else f"{value:.1f}"
    spread = rf"{{\scriptsize$\,\pm\,${row.spread[metric]:.1f}}}" if metric in row.spread else ""
    dagger = r"$^\dagger$" if row.failed else ""
    return text + spread + dagger


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _table(caption: str, groups: Mapping[str, Sequence[str]], body: Sequence[str]) -> str:
    """`groups` gives the two metrics under each heading."""
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{latex_text(caption)}}}\smallskip",
        rf"\begin{{tabular}}{{l{'cc' * len(groups)}}}",
        r"\toprule",
        _line(["", *(rf"\multicolumn{{2}}{{c}}{{{latex_text(group)}}}" for group in groups)]),
        " ".join(rf"\cmidrule(lr){{{2 * place + 2}-{2 * place + 3}}}" for place in range(len(groups))),
        _line(["System", *(METRIC_NAMES[metric] for metrics in groups.values() for metric in metrics)]),
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
