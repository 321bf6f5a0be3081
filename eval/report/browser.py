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
from rexgot.question import Question

# Raw HTML, links and images stay text.
_MARKDOWN = MarkdownIt("zero").enable(["emphasis", "backticks", "escape", "heading", "list", "newline", "blockquote"])
# Beyond this many characters of prompts, the page would be slow to open.
_MOST_CHARACTERS = 20_000_000
_CHARACTERS_PER_NUMBER = 8


class _Lines:
    """Numbers the distinct lines of prompts and replies."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self._size = 0

    def calls(self, step: StepResult) -> list[Any] | None:
        """Each call's prompt and reply as the numbers of their lines. None once there is no room left."""
        if self._size > _MOST_CHARACTERS:
            return None
        return [[self._numbered(prompt), self._numbered(reply)] for prompt, reply in step.calls]

    def _numbered(self, text: str) -> list[int]:
        return [self._number(line) for line in text.split("\n")]

    def _number(self, line: str) -> int:
        self._size += _CHARACTERS_PER_NUMBER
        if line not in self.numbers:
            self.numbers[line] = len(self.numbers)
            self._size += len(line)
        return self.numbers[line]


def browser_data(runs: Mapping[str, Run], references: Mapping[str, str] = {}) -> dict[str, Any]:
    """The data that the page's script reads. `references` gives, by a run's label, that of the run to set beside it."""
    lines = _Lines()
    dialogues: dict[tuple[str, ...], int] = {}
    places: dict[str, int] = {}
    questions: list[dict[str, Any]] = []
    listed = []
    for label, run in runs.items():
        results = []
        for question, record in zip(run.questions, run.records, strict=True):
            if question.key not in places:
                places[question.key] = len(questions)
                dialogue = dialogues.setdefault(tuple(question.dialogue), len(dialogues))
                questions.append(_question(question, dialogue))
            results.append({"question": places[question.key], **_result(record, lines)})
        listed.append({"label": label, "reference": references.get(label), "results": results})
    return {"dialogues": list(dialogues), "questions": questions, "runs": listed, "lines": list(lines.numbers)}


def _question(question: Question, dialogue: int) -> dict[str, Any]:
    """A question, with its dialogue's number in place of the text."""
    return question.model_dump(exclude={"dialogue", "options"}) | {
        "options": [str(option) for option in question.options],
        "labels": labels(question.options),
        "dialogue": dialogue,
        "turn": target_turn(question.dialogue, question.target),
        "kind": question.kind,
    }


def _result(record: Record, lines: _Lines) -> dict[str, Any]:
    result = record.model_dump(include={"answer", "error", "warnings", "confidence"})
    return result | {"graph": record.graph and _graph(record.graph, lines)}


def _graph(graph: Graph, lines: _Lines) -> dict[str, Any]:
    return {
        "paths": [{"steps": [_step(step, lines) for step in path.steps], "error": path.error} for path in graph.paths],
        "vote": [vote_title(graph), graph.vote.voters, graph.vote.counts],
        "probabilities": [round(probability, 2) for probability in graph.probabilities],
        "explanations": graph.explanations,
        "support": graph.support and [[each.turn for each in own] for own in graph.support],
    }


def _step(step: StepResult, lines: _Lines) -> list[Any]:
    nodes = [_node(step, node) if node else None for node in step.nodes]
    return [step_title(step), _html(step.reason), nodes, lines.calls(step)]


def _node(step: StepResult, node: Node) -> list[Any]:
    reason = f"{node.reason} [cut]" if node.cut else node.reason
    return [int(node.right), verdict_word(step, node), round(node.probability, 2), _html(reason)]


def _html(reason: str) -> str:
    return _MARKDOWN.render(reason) if reason else ""
