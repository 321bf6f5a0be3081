"""Drawing paths through a program's steps, until the vote is settled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import dspy

from rexgot.dialogue import one_line
from rexgot.errors import QuestionError
from rexgot.programs.graph import Node, Path, StepResult
from rexgot.programs.reasoning import Weighed
from rexgot.programs.settings import Settings
from rexgot.programs.vote import ballots, contested, selected, settled
from rexgot.question import Question
from rexgot.signatures import Verdict
from rexgot.threads import fan_out

_NUDGE = 1e-3


class UnparsedReplyError(QuestionError):
    """A reply gave no verdict. The path that asked for it casts no vote."""

    def __init__(self, reply: object) -> None:
        super().__init__(f"unparsed reply {one_line(str(reply))[:120]!r}")


@dataclass
class PathContext:
    """What the steps know of the path that they are on. Each adds its result to `steps`, and sets the last two.

    With a `focus`, only those options are still contested, and the `earlier` path's nodes stand for the others.
    """

    settings: Settings = field(default_factory=Settings)
    index: int = 0
    focus: list[int] | None = None
    earlier: Sequence[StepResult] = ()
    steps: list[StepResult] = field(default_factory=list)
    weighed: Weighed | None = None
    verdicts: list[Verdict] = field(default_factory=list)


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
        return _closed(context, verdicts)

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


def _closed(context: PathContext, verdicts: Sequence[Verdict]) -> Path:
    """A path's ballot is its last step's. Verdicts that a program changed afterwards are certain, and one more step."""
    steps, weighed = context.steps, context.weighed
    last = steps[-1].nodes if steps and len(steps[-1].nodes) == len(verdicts) else [None] * len(verdicts)
    nodes = [node or Node(right=False, probability=0.0) for node in last]
    if list(verdicts) == context.verdicts:
        # Skipped steps pass the rule's decision on, which may be less than step I kept.
        nodes = [node.model_copy(update={"right": each.right}) for node, each in zip(nodes, verdicts, strict=True)]
    changed = [index for index, verdict in enumerate(verdicts) if verdict.right != nodes[index].right]
    for index in changed:
        nodes[index] = Node(right=verdicts[index].right, probability=float(verdicts[index].right))
    if changed:
        steps.append(StepResult(name="result", nodes=list(nodes)))
    probabilities = [node.probability for node in nodes]
    path = Path(steps=steps, probabilities=probabilities, answer=selected(probabilities, context.settings.threshold))
    if weighed and weighed.scores is not None and len(weighed.scores) == len(nodes):
        path.answer = [index for index, node in enumerate(nodes) if node.right]
        if not changed and list(weighed.right) == [node.right for node in nodes]:
            path.scores, path.prior = list(weighed.scores), weighed.prior
        else:
            # The rule did not choose this set, so each probability moves to the side that was chosen.
            path.probabilities = [beside(node.right, node.probability, 0.5) for node in nodes]
    return path


def beside(right: bool, probability: float, threshold: float) -> float:
    """The probability, moved to the side of the threshold that was chosen."""
    if probability in (0, 1):
        return float(right)
    return max(probability, threshold + _NUDGE) if right else min(probability, threshold - _NUDGE)
