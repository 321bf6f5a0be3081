"""A graph of thought as a Mermaid flowchart: each option runs through the steps to its decision."""

import re
from collections.abc import Iterator

from rexgot.eval.report.drawing import WRITTEN_BY_THE_MODEL, Drawing, DrawnPath, draw
from rexgot.programs.graph import Graph

_STYLES = [
    "classDef for fill:#d8f3dc,color:#111",
    "classDef against fill:#fde2e4,color:#111",
    "classDef neutral fill:#f3f5f8,color:#111",
    "classDef note fill:#fff4dc,color:#111",
]


def to_mermaid(graph: Graph) -> str:
    drawing = draw(graph)
    lines = [_node("question", graph.question)]
    for index, option in enumerate(graph.options):
        lines.append("question --> " + _node(f"option{index}", f"({drawing.names[index]}) {option}"))
    for number, path in enumerate(drawing.paths, start=1):
        lines += _path_lines(drawing, path, f"path{number}")
    lines += _decision_lines(graph, drawing)
    lines += _legend_lines(drawing)
    return "\n  ".join(["flowchart LR", *lines, *_STYLES])


def _node(name: str, *lines: str, style: str = "") -> str:
    label = "<br/>".join(_escaped(line) for line in lines if line)
    return f'{name}["{label}"]:::{style}' if style else f'{name}["{label}"]'


def _escaped(text: str) -> str:
    """On one line, with every character that Mermaid or HTML could act on as an entity."""
    return re.sub(r"[^\w ,.?!'()/✓✗-]|_", lambda match: f"#{ord(match[0])};", " ".join(text.split()))


def _path_lines(drawing: Drawing, path: DrawnPath, name: str) -> Iterator[str]:
    ends = [f"option{index}" for index in range(len(drawing.names))]
    for place, (column, reasons) in enumerate(path.steps):
        title = f"{path.title}, {column.title}" if path.title else column.title
        written = {reason.option: f"{WRITTEN_BY_THE_MODEL} - {reason.text}" for reason in reasons}
        if None in written:
            yield "question -.- " + _node(f"{name}step{place}reason", title, written[None], style="note")
        for index, cell in enumerate(column.cells):
            if cell:
                node = f"{name}step{place}option{index}"
                yield f"{ends[index]} --> " + _node(node, title, cell.text, written.get(index, ""), style=cell.tone)
                ends[index] = node
    if path.note:
        yield "question -.- " + _node(f"{name}note", path.title, path.note, style="note")
    if path.votes:
        for index, end in enumerate(ends):
            yield f"{end} --> {_first_after_the_paths(drawing, index)}"


def _first_after_the_paths(drawing: Drawing, index: int) -> str:
    return f"vote{index}" if drawing.vote and drawing.vote.cells[index] else f"decision{index}"


def _decision_lines(graph: Graph, drawing: Drawing) -> Iterator[str]:
    for index, cell in enumerate(drawing.decision):
        vote = drawing.vote.cells[index] if drawing.vote else None
        if vote:
            yield _node(f"vote{index}", "Vote", vote.text, style=vote.tone) + f" --> decision{index}"
        explanation = drawing.explanations[index].splitlines()
        yield _node(f"decision{index}", f"Decision on {drawing.names[index]}", cell.text, *explanation, style=cell.tone)
    yield _node("answer", f"Answer - {drawing.answer}")
    for index in graph.answer:
        yield f"decision{index} --> answer"
    if not graph.answer:
        # An unseen link puts the answer last.
        yield "decision0 ~~~ answer"


def _legend_lines(drawing: Drawing) -> Iterator[str]:
    yield "subgraph Legend"
    for place, (term, meaning) in enumerate(drawing.legend.items()):
        yield "  " + _node(f"term{place}", term, meaning, style="note")
    yield "end"
