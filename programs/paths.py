"""Drawing paths through a program's steps, until the vote is settled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import dspy

from rexgot.dialogue import one_line
from rexgot.errors import QuestionError
from rexgot.programs.graph import Node, Path, StepResult
from rexgot.programs.settings import Settings
from rexgot.programs.verdicts import steps_behind, trail_of
from rexgot.programs.vote import ballots, contested, selected, settled
from rexgot.question import Question
from rexgot.signatures import Verdict
from rexgot.threads import fan_out

_NUDGE = 1e-3


class UnparsedReplyError(QuestionError):
    """A reply gave no verdict. The path that asked for it casts no vote, and ends after `steps`."""

    steps: Sequence[StepResult] = ()

    def __init__(self, reply: object) -> None:
        super().__init__(f"unparsed reply {one_line(str(reply))[:120]!r}")


@dataclass(frozen=True)
class PathContext:
    """What the steps know of the path that they are on.

    Attributes:
        exact: Whether the caller chose the number of paths, and so gets the paper's calls however long the list.
        shots: Whether the demonstrations are those of `few_shot`.
        earlier: The first path's steps, whose verdicts may stand for the options outside `focus`.
    """

    settings: Settings = field(default_factory=Settings)
    exact: bool = False
    shots: bool = False
    index: int = 0
    focus: Sequence[int] = ()
    earlier: Sequence[StepResult] = ()


def current_path() -> PathContext:
    """A step that is called alone is on a path of its own."""
    return dspy.settings.get("rexgot_path") or PathContext()


def sample_paths(reason: Callable[..., dspy.Prediction], question: Question, start: PathContext) -> list[Path]:
    """Call `reason` once per path. After the first few, a path is drawn only while some option is contested."""
    settings = start.settings

    def draw(context: PathContext) -> Path:
        try:
            with dspy.context(rexgot_path=context):
                return _closed(reason(**question.inputs()).verdicts, settings.threshold)
        except UnparsedReplyError as error:
            return Path(steps=list(error.steps), error=str(error))

    most, margin = settings.paths or 1, settings.early_stop
    # A path adds about 0.5 at most to a margin, so this many are needed whatever they say.
    first = most if margin is None else min(most, max(1, int(2 * margin)))
    paths = fan_out(draw, [replace(start, index=index) for index in range(first)])
    while len(paths) < most and not settled(ballots(paths), settings.threshold, margin or 0):
        context = replace(start, index=len(paths))
        if settings.focus is not None and ballots(paths):
            earlier = next(path.steps for path in paths if path.error is None)
            context = replace(
                context, focus=contested(ballots(paths), settings.threshold, settings.focus), earlier=earlier
            )
        paths.append(draw(context))
    return paths


def _closed(verdicts: Sequence[Verdict], threshold: float) -> Path:
    """A path's ballot is its last step's. Verdicts that a program changed afterwards are certain, and one more step."""
    trail, steps, right = trail_of(verdicts), list(steps_behind(verdicts)), [each.right for each in verdicts]
    probabilities = [
        trail.weighed.probabilities[index] if trail and trail.returned[index] == each else float(each)
        for index, each in enumerate(right)
    ]
    if changed := not trail or list(trail.returned) != right:
        nodes = [Node(right=each, probability=chance) for each, chance in zip(right, probabilities, strict=True)]
        steps.append(StepResult(name="result", nodes=list(nodes)))
    path = Path(steps=steps, probabilities=probabilities, answer=selected(probabilities, threshold))
    path.skipped = list(trail.skipped if trail else ())
    if trail and trail.weighed.scores is not None:
        path.answer = [index for index, each in enumerate(right) if each]
        if not changed and list(trail.weighed.right) == right:
            path.scores, path.prior = list(trail.weighed.scores), trail.weighed.prior
        else:
            # The rule did not choose this set, so each probability moves to the side that was chosen.
            path.probabilities = [beside(*each, 0.5) for each in zip(right, probabilities, strict=True)]
    return path


def beside(right: bool, probability: float, threshold: float) -> float:
    """The probability, moved to the side of the threshold that was chosen."""
    if probability in (0, 1):
        return float(right)
    return max(probability, threshold + _NUDGE) if right else min(probability, threshold - _NUDGE)
