"""A graph of thought as a Mermaid flowchart."""

import re

from rexgot.eval.report.labels import step_title, verdict_word, vote_title
from rexgot.export.columns import labels
from rexgot.programs.graph import Graph


def _label(text: str) -> str:
    """Quoted, with every character that Mermaid or HTML could act on as an entity."""
    return '"' + re.sub(r"[^\w ,.?!'()/-]|_", lambda match: f"#{ord(match[0])};", " ".join(text.split())) + '"'


def to_mermaid(graph: Graph) -> str:
    names = labels(graph.options)
    lines = ["flowchart LR", f"  question[{_label(graph.question)}]"]
    for index, option in enumerate(graph.options):
        lines.append(f"  question --> option{index}[{_label(f'({names[index]}) {option}')}]")
    for number, path in enumerate(graph.paths, start=1):
        ends = [f"option{index}" for index in range(len(graph.options))]
        for place, step in enumerate(path.steps):
            for index, node in enumerate(step.nodes):
                if node:
                    name = f"path{number}step{place}option{index}"
                    text = f"Path {number}, {step_title(step)} - {verdict_word(step, node)} {node.probability:.2f}"
                    style = "kept" if node.right else "dropped"
                    lines.append(f"  {ends[index]} --> {name}[{_label(text)}]:::{style}")
                    ends[index] = name
        goal = f"path{number}void[{_label(f'Path {number} casts no vote')}]" if path.error else "vote"
        lines.append(f"  {' & '.join(ends)} --> {goal}")
    answer = ", ".join(names[index] for index in graph.answer) or "none"
    lines.append(f"  vote[{_label(vote_title(graph))}] --> answer[{_label(f'Answer - {answer}')}]")
    lines += ["  classDef kept fill:#d8f3dc,color:#111", "  classDef dropped fill:#fde2e4,color:#111"]
    return "\n".join(lines)
