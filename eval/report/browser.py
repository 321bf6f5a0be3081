"""The question browser's data, kept small: each dialogue, list of options, legend and line of a prompt stands once."""

from collections.abc import Hashable, Mapping
from typing import Any

from markdown_it import MarkdownIt

from rexgot.dialogue import target_turn
from rexgot.eval.diagnostics import tags_of
from rexgot.eval.report.drawing import WRITTEN_BY_THE_MODEL, DrawnPath, draw
from rexgot.eval.run_folder import Run
from rexgot.export.columns import labels
from rexgot.inference.pairing import question_key
from rexgot.inference.records import Record, answered
from rexgot.option import key_of
from rexgot.programs.graph import Graph, Path, StepResult
from rexgot.question import Question

# Raw HTML, links and images stay text.
_MARKDOWN = MarkdownIt("zero").enable(["emphasis", "backticks", "escape", "heading", "list", "newline", "blockquote"])
# Beyond this many characters of prompts, the page would be slow to open.
_MOST_CHARACTERS = 20_000_000
_CHARACTERS_PER_NUMBER = 8


class _Numbered(dict[Hashable, int]):
    """Numbers distinct values, as they first appear."""

    def number(self, value: Hashable) -> int:
        return self.setdefault(value, len(self))


class _Lines:
    """Numbers the distinct lines of prompts and replies."""

    def __init__(self) -> None:
        self.numbers = _Numbered()
        self._size = 0

    def calls(self, step: StepResult) -> list[Any] | None:
        """Each call's prompt and reply as the numbers of their lines. None once there is no room left."""
        if self._size > _MOST_CHARACTERS:
            return None
        return [[self._numbered(prompt), self._numbered(reply)] for prompt, reply in step.calls]

    def _numbered(self, text: str) -> list[int]:
        lines = text.split("\n")
        self._size += _CHARACTERS_PER_NUMBER * len(lines)
        self._size += sum(len(line) for line in set(lines) if line not in self.numbers)
        return [self.numbers.number(line) for line in lines]


class _Collection:
    """Turns questions and records into the page's data, and keeps the parts that they share."""

    def __init__(self) -> None:
        self.lines = _Lines()
        self.dialogues = _Numbered()
        self.option_lists = _Numbered()
        self.legends = _Numbered()
        self.questions: list[dict[str, Any]] = []
        self._places = _Numbered()
        self._pairs = _Numbered()

    def result(self, question: Question, record: Record) -> dict[str, Any]:
        place = self._places.number(question.key)
        if place == len(self.questions):
            self.questions.append(self._question(question))
        result = record.model_dump(include={"answer", "error", "warnings"})
        return result | {"question": place, "graph": record.graph and self._graph(record.graph)}

    def _question(self, question: Question) -> dict[str, Any]:
        """`pair` is equal for the questions that a comparison takes to be the same."""
        options = zip(map(str, question.options), labels(question.options), map(key_of, question.options), strict=True)
        return question.model_dump(exclude={"dialogue", "options"}) | {
            "options": self.option_lists.number(tuple(options)),
            "dialogue": self.dialogues.number(tuple(question.dialogue)),
            "turn": target_turn(question.dialogue, question.target),
            "kind": question.kind,
            "pair": self._pairs.number(question_key(question, any_order=True)),
        }

    def _graph(self, graph: Graph) -> dict[str, Any]:
        drawing = draw(graph)
        return {
            "paths": [self._path(*pair) for pair in zip(drawing.paths, graph.paths, strict=True)],
            "vote": drawing.vote and drawing.vote._asdict(),
            "decision": drawing.decision,
            "probabilities": [round(probability, 2) for probability in graph.probabilities],
            "confidence": graph.confidence,
            "explanations": graph.explanations,
            "legend": self.legends.number(tuple(drawing.legend.items())),
        }

    def _path(self, drawn: DrawnPath, path: Path) -> dict[str, Any]:
        steps = []
        for (column, reasons), step in zip(drawn.steps, path.steps, strict=True):
            written = [[reason.option, _MARKDOWN.render(reason.text)] for reason in reasons]
            steps.append(column._asdict() | {"reasons": written, "calls": self.lines.calls(step)})
        return drawn._asdict() | {"steps": steps}


def browser_data(runs: Mapping[str, Run], references: Mapping[str, str] = {}) -> dict[str, Any]:
    """The data that the page's script reads. `references` gives, by a run's label, that of the run to set beside it."""
    collection = _Collection()
    tags: dict[str, str] = {}
    listed = []
    for label, run in runs.items():
        results = [collection.result(*pair) for pair in zip(run.questions, run.records, strict=True)]
        listed.append({"label": label, "reference": references.get(label), "results": results})
        tags = tags_of(answered(run.questions, run.records)) | tags
    return {
        "runs": listed,
        "questions": collection.questions,
        "dialogues": list(collection.dialogues),
        "optionLists": list(collection.option_lists),
        "tags": list(tags.items()),
        "legends": list(collection.legends),
        "lines": list(collection.lines.numbers),
        "writtenByTheModel": WRITTEN_BY_THE_MODEL,
    }
