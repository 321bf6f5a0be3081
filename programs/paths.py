"""Drawing paths through a program's steps, until the vote is settled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import dspy

from rexgot.errors import QuestionError
from rexgot.programs.graph import Node, Path, StepResult
from rexgot.programs.settings import Settings
from rexgot.programs.vote import ballots, contested, selected, settled
from rexgot.question import Question
from rexgot.signatures import Verdict
from rexgot.threads import fan_out


class UnparsedReplyError(QuestionError):
    """A reply gave no verdict. The path that asked for it casts no vote."""

    def __init__(self, reply: object) -> None:
        super().__init__(f"unparsed reply {' '.join(str(reply).split())[:120]!r}")


@dataclass
class PathContext:
    """What the steps know of the path that they are on. Each adds its result to `steps`.

    With a `focus`, only those options are still contested, and the `earlier` path's nodes stand for the others.
    """

    settings: Settings = field(default_factory=Settings)
    index: int = 0
    focus: list[int] | None = None
    earlier: Sequence[StepResult] = ()
    steps: list[StepResult] = field(default_factory=list)


def current_path() -> PathContext:
    """A step that is called alone is on a path of its own."""
    return dspy.settings.get("rexgot_path") or PathContext()


def sample_paths(
    reason: Callable[..., dspy.Prediction], question: Question, settings: Settings, fewest_contested: int
) -> list[Path]:
    """Call `reason` once per path. After the first few, a path is drawn only while some option is contested."""

    def draw(context: PathContext) -> Path:
        try:
            with dspy.context(rexgot_path=context):
                verdicts = reason(**question.inputs()).verdicts
        except UnparsedReplyError as error:
            return Path(steps=context.steps, error=str(error))
        probabilities = [node.probability for node in _closing_nodes(context.steps, verdicts)]
        answer = selected(probabilities, settings.threshold)
        return Path(steps=context.steps, probabilities=probabilities, answer=answer)

    most, margin = settings.paths or 1, settings.early_stop
    # A path adds about 0.5 at most to a margin, so this many are needed whatever they say.
    first = most if margin is None else min(most, max(1, int(2 * margin)))
    paths = fan_out(draw, [PathContext(settings, index) for index in range(first)])
    while len(paths) < most and not settled(ballots(paths), settings.threshold, margin or 0):
        context = PathContext(settings, len(paths))
        if settings.focus is not None and ballots(paths):
            context.focus = contested(ballots(paths), settings.threshold, settings.focus, fewest_contested)
            context.earlier = next(path.steps for path in paths if path.error is None)
        paths.append(draw(context))
    return paths


def _closing_nodes(steps: list[StepResult], verdicts: Sequence[Verdict]) -> list[Node]:
    """The last step's nodes. Verdicts that a program changed afterwards are certain, and shown as one more step."""
    nodes = list(steps[-1].nodes) if steps and len(steps[-1].nodes) == len(verdicts) else [None] * len(verdicts)
    closing = [
        node if node and node.right == verdict.right else Node(right=verdict.right, probability=float(verdict.right))
        for node, verdict in zip(nodes, verdicts, strict=True)
    ]
    if closing != nodes:
        steps.append(StepResult(name="result", nodes=list(closing)))
    return closing
