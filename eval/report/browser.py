"""The question browser's data, kept small: each dialogue, question and line of a prompt stands once."""

from collections.abc import Mapping
from typing import Any

from markdown_it import MarkdownIt

from rexgot.dialogue import target_turn
from rexgot.eval.report.labels import step_title, verdict_word, vote_title
from rexgot.eval.run_folder import Run
from rexgot.export.columns import labels
from rexgot.inference.records import Record
from rexgot.programs.graph import Graph, Node, StepResult

# Raw HTML, links and images stay text.
_MARKDOWN = MarkdownIt("zero").enable(["emphasis", "backticks", "escape", "heading", "list", "newline", "blockquote"])
# Beyond this many characters of prompts, the page would be slow to open.
_MOST_CHARACTERS = 20_000_000


class _Lines:
    """Numbers the distinct lines of prompts and replies."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self._size = 0

    def calls(self, step: StepResult) -> list[Any] | None:
        """None once there is no room left."""
        if self._size > _MOST_CHARACTERS:
            return None
        return [[[*map(self._number, text.split("\n"))] for text in call] for call in step.calls]

    def _number(self, line: str) -> int:
        self._size += 8 + len(line) * (line not in self.numbers)
        return self.numbers.setdefault(line, len(self.numbers))


def browser_data(runs: Mapping[str, Run], references: Mapping[str, str] = {}) -> dict[str, Any]:
    """`references` gives, by a run's label, that of the run to set beside it."""
    lines = _Lines()
    dialogues: dict[tuple[str, ...], int] = {}
    places: dict[str, int] = {}
    questions: list[dict[str, Any]] = []
    listed = []
    for label, run in runs.items():
        results = []
        for question, record in zip(run.questions, run.records, strict=True):
            place = places.setdefault(question.key, len(places))
            if place == len(questions):
                questions.append(
                    question.model_dump(exclude={"dialogue", "options"})
                    | {
                        "options": [*map(str, question.options)],
                        "labels": labels(question.options),
                        "dialogue": dialogues.setdefault(tuple(question.dialogue), len(dialogues)),
                        "turn": target_turn(question.dialogue, question.target),
                        "kind": question.kind,
                    }
                )
            results.append({"question": place, **_result(record, lines)})
        listed.append({"label": label, "reference": references.get(label), "results": results})
    return {"dialogues": list(dialogues), "questions": questions, "runs": listed, "lines": list(lines.numbers)}


def _result(record: Record, lines: _Lines) -> dict[str, Any]:
    result = record.model_dump(include={"answer", "error", "warnings", "confidence"})
    return result | {"graph": record.graph and _graph(record.graph, lines)}


def _graph(graph: Graph, lines: _Lines) -> dict[str, Any]:
    return {
        "paths": [
            {
                "steps": [
                    [
                        step_title(step),
                        _html(step.reason),
                        [node and _node(step, node) for node in step.nodes],
                        lines.calls(step),
                    ]
                    for step in path.steps
                ],
                "error": path.error,
            }
            for path in graph.paths
        ],
        "vote": [vote_title(graph), graph.vote.voters, graph.vote.counts],
        "probabilities": [round(probability, 2) for probability in graph.probabilities],
        "explanations": graph.explanations,
        "support": graph.support and [[each.turn for each in own] for own in graph.support],
    }


def _node(step: StepResult, node: Node) -> list[Any]:
    return [
        int(node.right),
        verdict_word(step, node),
        round(node.probability, 2),
        _html(node.reason + " [cut]" * node.cut),
    ]


def _html(reason: str) -> str:
    return _MARKDOWN.render(reason) if reason else ""
