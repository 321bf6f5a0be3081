"""How a graph, a run and a comparison draw themselves in a notebook."""

from collections.abc import Sequence

from rexgot.eval.compare.grid import Comparison
from rexgot.eval.compare.tables import findings, results_table, warnings_table
from rexgot.eval.report.drawing import WRITTEN_BY_THE_MODEL, draw
from rexgot.eval.report.templates import template
from rexgot.eval.score_tables import column_tables, scores_table, tag_table
from rexgot.eval.summary import Summary
from rexgot.eval.tables import Table
from rexgot.programs.graph import Graph


def graph_html(graph: Graph) -> str:
    return template("notebook_graph.html").render(graph=graph, drawing=draw(graph), written=WRITTEN_BY_THE_MODEL)


def run_html(summary: Summary) -> str:
    found = summary.diagnostics
    return _tables_html([scores_table(summary, summary.title), *tag_table(found), *column_tables(found)])


def comparison_html(comparison: Comparison) -> str:
    return _tables_html([results_table(comparison), *warnings_table(comparison)], findings(comparison))


def _tables_html(tables: Sequence[Table], notes: Sequence[str] = ()) -> str:
    return template("notebook_tables.html").render(tables=tables, notes=notes)
