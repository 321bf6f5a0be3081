"""A graph of thought as a tree in the terminal."""

from collections.abc import Sequence

from rich.console import Group
from rich.text import Text
from rich.tree import Tree

from rexgot.cli.terminal import plain
from rexgot.dialogue import target_turn
from rexgot.eval.report.drawing import WRITTEN_BY_THE_MODEL, Column, Drawing, DrawnPath, draw
from rexgot.programs.graph import Graph
from rexgot.question import Question

_COLOURS = {"for": "green", "against": "red", "neutral": ""}


def render(question: Question, graph: Graph, explain: bool) -> Group:
    """The dialogue, a tree of the steps and the answer, and a legend."""
    drawing = draw(graph)
    tree = Tree(plain(graph.question, "bold"))
    for path in drawing.paths:
        branch = tree.add(plain(path.title)) if path.title else tree
        _add_path(branch, path, drawing.names, explain)
    if drawing.vote:
        tree.add(_readings(drawing.vote, drawing.names))
    _add_answer(tree, graph, drawing)
    return Group(*_dialogue_lines(question), Text(), tree, Text(), *_legend_lines(drawing))


def _dialogue_lines(question: Question) -> list[Text]:
    """The turns with the numbers that explanations give them, and the target's in bold."""
    target = target_turn(question.dialogue, question.target)
    width = len(str(len(question.dialogue)))
    lines = []
    for index, turn in enumerate(question.dialogue):
        number = Text(f"{index + 1:>{width}}  ", "dim")
        lines.append(Text.assemble(number, plain(turn, "bold" if index == target else "")))
    if question.target:
        lines.append(plain(f"Target: {question.target}"))
    return lines


def _add_path(branch: Tree, path: DrawnPath, names: Sequence[str], explain: bool) -> None:
    for column, reasons in path.steps:
        twig = branch.add(_readings(column, names))
        for reason in reasons if explain else ():
            about = "" if reason.option is None else f"{names[reason.option]}, "
            twig.add(plain(f"{about}{WRITTEN_BY_THE_MODEL}: {reason.text}", "italic"))
    if path.note:
        branch.add(plain(path.note, "dim" if path.votes else "yellow"))


def _readings(column: Column, names: Sequence[str]) -> Text:
    pairs = zip(names, column.cells, strict=True)
    readings = [plain(f"{name} {cell.text}", _COLOURS[cell.tone]) for name, cell in pairs if cell]
    return Text.assemble(plain(column.title), ": ", Text(", ").join(readings))


def _add_answer(tree: Tree, graph: Graph, drawing: Drawing) -> None:
    answer = tree.add(plain(f"Answer: {drawing.answer}", "bold"))
    for index, cell in enumerate(drawing.decision):
        line = f"{cell.text} ({drawing.names[index]}) {graph.options[index]}"
        leaf = answer.add(plain(line, "green" if index in graph.answer else ""))
        for sentence in drawing.explanations[index].splitlines():
            leaf.add(plain(sentence, "italic"))


def _legend_lines(drawing: Drawing) -> list[Text]:
    return [plain(f"{term}: {meaning}", "dim") for term, meaning in drawing.legend.items()]
