"""Filling the page template."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rexgot.eval.report.charts import Chart
from rexgot.eval.report.templates import template
from rexgot.eval.tables import Table


@dataclass(frozen=True)
class Section:
    title: str
    notes: Sequence[str] = ()
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Page:
    """`browser`, the data of the question browser, is drawn after the first section."""

    title: str
    sections: Sequence[Section]
    browser: dict[str, Any] = field(default_factory=dict)

    def render(self) -> str:
        return template("page.html").render(page=self)


def settings_table(caption: str, settings: dict[str, Any]) -> Table:
    """Nested settings as one row each, but for those that are not set."""
    return Table(caption, ["Setting", "Value"], _setting_rows(settings))


def _setting_rows(settings: dict[str, Any], prefix: str = "") -> list[list[str]]:
    rows = []
    for key, value in settings.items():
        if isinstance(value, dict):
            rows += _setting_rows(value, f"{prefix}{key}.")
        elif value is not None:
            rows.append([f"{prefix}{key}", _setting_text(value)])
    return rows


def _setting_text(value: Any) -> str:
    """A fitted number has more digits than anyone reads."""
    if isinstance(value, list | tuple):
        return ", ".join(map(_setting_text, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)
