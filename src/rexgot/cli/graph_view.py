"""A graph of thought as a tree in the terminal."""

from rich.console import Group
from rich.text import Text
from rich.tree import Tree

from rexgot.cli.terminal import plain
from rexgot.eval.report.labels import step_title, verdict_word, vote_title
from rexgot.programs.graph import Graph, Node, StepResult
from rexgot.question import LETTERS, Question


def render(question: Question, graph: Graph, explain: bool) -> Group:
    """The dialogue, and under it a tree of the paths, the vote and the answer."""
    tree = Tree(plain(graph.question, "bold"))
    _add_paths(tree, graph, explain)
    counts = ", ".join(f"{LETTERS[index]} {count}/{graph.vote.voters}" for index, count in enumerate(graph.vote.counts))
    tree.add(plain(f"{vote_title(graph)}: {counts}"))
    _add_answer(tree, graph)
    return Group(*_dialogue_lines(question), Text(), tree)


def _dialogue_lines(question: Question) -> list[Text]:
    """The turns, with the target's in bold."""
    if not question.target:
        return [plain(turn) for turn in question.dialogue]
    turns = [plain(turn, "bold" if question.target in turn else "") for turn in question.dialogue]
    return [*turns, plain(f"Target: {question.target}")]


def _add_paths(tree: Tree, graph: Graph, explain: bool) -> None:
    for number, path in enumerate(graph.paths, start=1):
        branch = tree.add(plain(f"Path {number}"))
        for step in path.steps:
            _add_step(branch, step, graph, explain)
        if path.skipped:
            branch.add(plain(f"nothing left to settle, so not asked: {', '.join(path.skipped)}", "dim"))
        if path.error:
            branch.add(plain(f"no vote: {path.error}", "yellow"))


def _add_answer(tree: Tree, graph: Graph) -> None:
    letters = ", ".join(LETTERS[index] for index in graph.answer) or "none"
    confidence = "" if graph.confidence is None else f" (confidence {graph.confidence:.2f})"
    answer = tree.add(Text.assemble(plain(f"Answer: {letters}", "bold"), confidence))
    for index, option in enumerate(graph.options):
        chosen = index in graph.answer
        line = f"{'✓' if chosen else '✗'} {LETTERS[index]} {graph.probabilities[index]:.2f} {option}"
        leaf = answer.add(plain(line, "green" if chosen else "dim"))
        if graph.explanations:
            for turn in graph.explanations[index].splitlines():
                leaf.add(plain(f"supported by {turn}", "italic"))


def _add_step(branch: Tree, step: StepResult, graph: Graph, explain: bool) -> None:
    nodes = [(LETTERS[index], node) for index, node in enumerate(step.nodes) if node]
    verdicts = Text(", ").join(_verdict(letter, step, node, graph) for letter, node in nodes)
    twig = branch.add(Text.assemble(plain(step_title(step)), ": ", verdicts))
    if not explain:
        return
    if step.reason:
        twig.add(plain(step.reason + (" [cut]" if nodes[0][1].cut else ""), "italic"))
    for letter, node in nodes:
        if node.reason:
            twig.add(plain(f"{letter}: {node.reason}{' [cut]' if node.cut else ''}", "italic"))


def _verdict(letter: str, step: StepResult, node: Node, graph: Graph) -> Text:
    probability = f" {node.probability:.2f}" if graph.reasoning == "scored" else ""
    return plain(f"{letter} {verdict_word(step, node)}{probability}", "green" if node.right else "red")
