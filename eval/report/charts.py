"""Charts for a page or a paper."""

import io
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rexgot",
    # Publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=[*TABLEAU_COLORS, "black", "gold"]),
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
}
_LONGEST_LABEL = 48
_MOST_PERIOD_LABELS = 5


class Chart(NamedTuple):
    title: str
    figure: Figure

    @property
    def svg(self) -> Markup:
        """To go inside a page."""
        svg = self.saved("svg").decode()
        return Markup(svg[svg.index("<svg") :])

    def saved(self, kind: str) -> bytes:
        """An SVG or PDF file, which is the same each time."""
        unset = ("Creator", "Date", "Format", "Type") if kind == "svg" else ("CreationDate",)
        file = io.BytesIO()
        with matplotlib.rc_context(_STYLE):
            self.figure.savefig(file, format=kind, metadata=dict.fromkeys(unset))
        return file.getvalue()


def _short(label: str) -> str:
    label = "".join(filter(str.isprintable, label))
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"


def _chart(title: str, height: float, draw: Callable[[Axes], None], legend: Sequence[str]) -> Chart:
    with matplotlib.rc_context(_STYLE):
        columns = 1 if any(len(label) > 30 for label in legend) else 2
        figure = Figure(figsize=(5.4, height + 0.2 * len(legend) / columns), layout="constrained")
        axes = figure.subplots()
        draw(axes)
        if len(legend) > 1:
            handles = axes.get_legend_handles_labels()[0]
            figure.legend(handles, map(_short, legend), loc="outside lower center", ncols=columns)
    return Chart(title, figure)


def bars(
    title: str,
    axis: str,
    series: Mapping[str, Mapping[str, float]],
    intervals: Mapping[str, Mapping[str, tuple[float, float]]] | None = None,
) -> Chart:
    """Horizontal bars: a group per category, and in it a bar per series."""
    categories = list(dict.fromkeys(name for values in series.values() for name in values))
    thickness = 0.8 / len(series)

    def draw(axes: Axes) -> None:
        for place, (name, values) in enumerate(series.items()):
            heights = {each: categories.index(each) + (place + 0.5) * thickness - 0.4 for each in values}
            axes.barh(list(heights.values()), list(values.values()), thickness, label="series")
            for category, (low, high) in (intervals or {}).get(name, {}).items():
                axes.hlines(heights[category], low, high, color="black", linewidth=1)
        axes.set_yticks(range(len(categories)), [_short(name) for name in categories])
        axes.invert_yaxis()
        axes.set_xlabel(axis)
        axes.grid(axis="x")

    return _chart(title, 1.0 + len(categories) * (0.1 + 0.11 * len(series)), draw, list(series))


def points(
    title: str,
    x_axis: str,
    y_axis: str,
    series: Mapping[str, Sequence[tuple[float, float]]],
    joined: Sequence[str] = (),
) -> Chart:
    """Markers, with a line through the series named in `joined`."""

    def draw(axes: Axes) -> None:
        markers = cycle("os^Dv<>")
        for name, values in series.items():
            line = "-" if name in joined else ""
            style = next(markers) + line
            axes.plot([x for x, _ in values], [y for _, y in values], style, label="series", ms=4)
        if all(isinstance(x, int) for values in series.values() for x, _ in values):
            axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        axes.set_xlabel(x_axis)
        axes.set_ylabel(y_axis)
        axes.grid()

    return _chart(title, 3.0, draw, list(series))


def lines(title: str, axis: str, periods: Sequence[str], series: Mapping[str, Sequence[int]]) -> Chart:
    """Counts over named periods, a line for each series."""

    def draw(axes: Axes) -> None:
        for values, marker in zip(series.values(), cycle("os^Dv<>")):
            axes.plot(values, f"{marker}-", label="series", ms=4)
        labelled = range(0, len(periods), 1 + (len(periods) - 1) // _MOST_PERIOD_LABELS)
        axes.set_xticks(labelled, [periods[place] for place in labelled])
        axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        axes.set_ylim(bottom=0)
        axes.set_ylabel(axis)
        axes.grid()

    return _chart(title, 2.6, draw, list(series))
