"""What every view of a graph shows, so that the terminal, the page, a notebook and Mermaid say the same.

The steps are evidence, and only the decision selects. A step that measures therefore shows its number and no verdict:
which options make the best set depends on all of them, so a verdict would not follow the order of the numbers.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from rexgot.export.columns import labels
from rexgot.programs.decision.catch_alls import CatchAlls
from rexgot.programs.graph import Graph, Node, Path, StepResult

_STEP_TITLES = {"exclude": "I. Exclusion", "analyse": "II. Analysis", "combine": "III. Combination"}
WRITTEN_BY_THE_MODEL = "the model wrote"


class Cell(NamedTuple):
    text: str
    tone: Literal["for", "against", "neutral"]


class Column(NamedTuple):
    """A cell for each option, or None for one that was not looked at."""

    title: str
    cells: list[Cell | None]


class Reason(NamedTuple):
    """What the model wrote in a step, about one option or, with None, about the whole list."""

    option: int | None
    text: str


class DrawnStep(NamedTuple):
    column: Column
    reasons: list[Reason]


class DrawnPath(NamedTuple):
    """The only path of a graph has no `title`. `note` names the steps that did not run, or why there is no vote."""

    title: str
    steps: list[DrawnStep]
    note: str = ""
    votes: bool = True


class Drawing(NamedTuple):
    """A graph in words.

    Attributes:
        names: What stands for each option: a tag's name, or else its letter in the question.
        vote: None if there is a single path.
        explanations: A text for each option, which is empty if none was asked for.
        legend: What the terms in this drawing mean.
    """

    names: list[str]
    paths: list[DrawnPath]
    vote: Column | None
    decision: list[Cell]
    answer: str
    explanations: list[str]
    legend: dict[str, str]


def draw(graph: Graph) -> Drawing:
    names = labels(graph.options)
    has_vote = len(graph.paths) > 1
    paths = [
        _path(graph, path, title=_path_title(number, path, names) if has_vote else "")
        for number, path in enumerate(graph.paths, start=1)
    ]
    answer = ", ".join(names[index] for index in graph.answer) or "none"
    if graph.confidence is not None:
        answer += f" (confidence {graph.confidence:.2f})"
    return Drawing(
        names=names,
        paths=paths,
        vote=_vote(graph) if has_vote else None,
        decision=_decision(graph),
        answer=answer,
        explanations=graph.explanations or [""] * len(names),
        legend=_legend(graph),
    )


def _path_title(number: int, path: Path, names: Sequence[str]) -> str:
    if not path.decides:
        return f"Path {number}"
    return f"Path {number}, without the trained weights, decides {', '.join(names[index] for index in path.decides)}"


def _step_title(name: str) -> str:
    return _STEP_TITLES.get(name, name.capitalize())


def _path(graph: Graph, path: Path, title: str) -> DrawnPath:
    steps = _without_repeats([_step(graph, step) for step in path.steps])
    if path.error:
        return DrawnPath(title, steps, f"No vote: {path.error}", votes=False)
    if path.skipped:
        skipped = " and ".join(map(_step_title, path.skipped))
        return DrawnPath(title, steps, f"Nothing was left to settle, so {skipped} did not run.")
    return DrawnPath(title, steps)


def _step(graph: Graph, step: StepResult) -> DrawnStep:
    measures = _measures(graph, step)
    cells: list[Cell | None] = [None] * len(graph.options)
    reasons = []
    if step.reason:
        reasons.append(Reason(None, _with_cut(step.reason, any(node and node.cut for node in step.nodes))))
    for index, node in enumerate(step.nodes):
        if node:
            cells[index] = _reading(step, node, measures)
        if node and node.reason:
            reasons.append(Reason(index, _with_cut(node.reason, node.cut)))
    return DrawnStep(Column(_step_title(step.name), cells), reasons)


def _without_repeats(steps: Sequence[DrawnStep]) -> list[DrawnStep]:
    """A reason that a later step passes on for the same option stays with the step that wrote it."""
    said: set[Reason] = set()
    kept = []
    for column, reasons in steps:
        kept.append(DrawnStep(column, [each for each in reasons if each.option is None or each not in said]))
        said.update(reasons)
    return kept


def _with_cut(reason: str, cut: bool) -> str:
    return f"{reason} [cut]" if cut else reason


def _measures(graph: Graph, step: StepResult) -> bool:
    """Whether the step gave probabilities, and not bare verdicts. The step `result` is a program's own code."""
    if step.name == "result":
        return False
    nodes = filter(None, step.nodes)
    return graph.reasoning == "scored" or any(node.evidence is not None or 0 < node.probability < 1 for node in nodes)


def _reading(step: StepResult, node: Node, measures: bool) -> Cell:
    number = f"{node.probability:.2f}"
    if step.name == "exclude":
        word = "kept" if node.right else "excluded"
        return Cell(f"{word} {number}" if measures else word, "neutral" if node.right else "against")
    if measures:
        return Cell(number, "neutral")
    word = "yes" if node.right else "no"
    return Cell(f"still {word}" if node.carried else word, "for" if node.right else "against")


def _vote(graph: Graph) -> Column:
    cells: list[Cell | None] = [None] * len(graph.options)
    for index in CatchAlls.of(graph.options).ordinary:
        cells[index] = Cell(f"{graph.vote.counts[index]} of {graph.vote.voters}", "neutral")
    return Column("Vote", cells)


def _decision(graph: Graph) -> list[Cell]:
    """An option such as `Other` follows from the rest, so it has no number that could be set beside theirs."""
    ordinary = CatchAlls.of(graph.options).ordinary
    changes = _changes(graph)
    cells = []
    for index, probability in enumerate(graph.probabilities):
        selected = index in graph.answer
        words = ["✓" if selected else "✗"]
        if index in ordinary:
            words.append(f"{probability:.2f}")
        if index in changes:
            words.append(changes[index])
        cells.append(Cell(" ".join(words), "for" if selected else "against"))
    return cells


def _changes(graph: Graph) -> dict[int, str]:
    """The options that the decision added to what most paths selected, or dropped from it."""
    changes = {}
    for index in CatchAlls.of(graph.options).ordinary:
        lead = 2 * graph.vote.counts[index] - graph.vote.voters
        if index in graph.answer and lead < 0:
            changes[index] = "added"
        elif index not in graph.answer and lead > 0:
            changes[index] = "dropped"
    return changes


def _legend(graph: Graph) -> dict[str, str]:
    """Only the terms that this graph uses."""
    steps = [step for path in graph.paths for step in path.steps]
    legend = {}
    if graph.learned_rule or any(_measures(graph, step) for step in steps):
        legend["0.00 to 1.00"] = "The probability that the option is right, on the evidence so far."
    elif steps:
        legend["0.00 to 1.00"] = "The share of the model's final verdicts that were yes."
    if any(step.name == "exclude" for step in steps):
        legend["kept, excluded"] = _meaning_of_exclusion(graph, steps)
    if any(step.name != "exclude" and not _measures(graph, step) for step in steps):
        legend["yes, no"] = "That step's own verdict, which a later one may overturn."
    if any(node and node.carried for step in steps for node in step.nodes):
        legend["still"] = "The option was settled, so the first path's verdict stands."
    if len(graph.paths) > 1:
        legend["Vote"] = _meaning_of_vote(graph)
    legend["✓, ✗"] = _meaning_of_decision(graph)
    if _changes(graph):
        legend["added, dropped"] = "The decision differs from what the steps alone would select."
    if graph.confidence is not None:
        legend["confidence"] = "The probability that the whole answer is right."
    return legend


def _meaning_of_exclusion(graph: Graph, steps: Sequence[StepResult]) -> str:
    sentences = ["Whether step I left the option in play. Kept is not yet selected."]
    nodes = [pair for step in steps if step.name == "exclude" for pair in enumerate(step.nodes)]
    if any(node and not node.right and index in graph.answer for index, node in nodes):
        sentences.append("An excluded one can come back.")
    return " ".join(sentences)


def _meaning_of_vote(graph: Graph) -> str:
    sentences = ["How many paths would select the option."]
    if graph.vote.method == "path":
        sentences.append("The set that most paths gave wins.")
    if graph.vote.tie:
        sentences.append("A tie was broken.")
    return " ".join(sentences)


def _meaning_of_decision(graph: Graph) -> str:
    sentences = ["Selected or not."]
    if graph.learned_rule:
        sentences.append("A rule learned from your labels decides, from the steps' evidence.")
    ordinary = CatchAlls.of(graph.options).ordinary
    selected = [graph.probabilities[index] for index in ordinary if index in graph.answer]
    others = [graph.probabilities[index] for index in ordinary if index not in graph.answer]
    lowest_selected = min(selected, default=1.0)
    highest_other = max(others, default=0.0)
    if lowest_selected < 0.5 or highest_other > 0.5:
        sentences.append("The answer is chosen as a whole set, so the line need not fall at 0.50.")
    if graph.learned_rule and lowest_selected < highest_other:
        sentences.append("A tag that no label said yes to is decided apart from the rest.")
    return " ".join(sentences)
