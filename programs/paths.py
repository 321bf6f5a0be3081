"""Drawing paths through a program's steps, until the vote is settled."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import dspy

from rexgot.errors import InputError
from rexgot.programs.asking.call import PathContext
from rexgot.programs.asking.requests import UnparsedReplyError
from rexgot.programs.decision.catch_alls import CatchAlls
from rexgot.programs.graph import Node, Path, StepResult
from rexgot.programs.settings import Settings
from rexgot.programs.trail import Trail, trail_of
from rexgot.programs.vote import ballots, contested, selected, settled
from rexgot.question import Question
from rexgot.threads import fan_out

_NUDGE = 1e-3


def sample_paths(reason: Callable[..., dspy.Prediction], question: Question, start: PathContext) -> list[Path]:
    """The program's paths, and then any without its weights, for the tags that those were not taught."""
    paths = _drawn_paths(reason, question, start)
    weights = start.settings.weights
    untaught = weights.untaught(question.options) if weights and not start.every_option else []
    if tags := [index for index in CatchAlls.of(question.options).ordinary if index in untaught]:
        untrained = replace(start, settings=start.settings.model_copy(update={"weights": None, "rule": None}))
        paths += [path.model_copy(update={"decides": tags}) for path in _drawn_paths(reason, question, untrained)]
    return paths


def _drawn_paths(reason: Callable[..., dspy.Prediction], question: Question, start: PathContext) -> list[Path]:
    """Call `reason` once per path. After the first few, a path is drawn only while some option is contested."""
    settings = start.settings

    def draw(context: PathContext) -> Path:
        try:
            with context.entered():
                verdicts = getattr(reason(**question.inputs()), "verdicts", ())
        except UnparsedReplyError as error:
            return Path(steps=list(error.steps), error=str(error))
        if len(verdicts) != len(question.options):
            raise InputError(
                "a program's `reason` must return `verdicts`, one per option; return its last step's result"
            )
        return _as_path(trail_of(verdicts, question.options), settings)

    most = settings.paths or 1
    if settings.early_stop is None:
        return fan_out(draw, [replace(start, index=index) for index in range(most)])
    # A path adds about 0.5 at most to a margin, so this many are needed whatever they say.
    fewest = min(most, max(1, int(2 * settings.early_stop)))
    paths = fan_out(draw, [replace(start, index=index) for index in range(fewest)])
    while len(paths) < most and not settled(ballots(paths), settings.threshold, settings.early_stop):
        paths.append(draw(_next_context(start, paths)))
    return paths


def _next_context(start: PathContext, paths: Sequence[Path]) -> PathContext:
    settings = start.settings
    context = replace(start, index=len(paths))
    if settings.focus is None or not ballots(paths):
        return context
    first_voter = next(path for path in paths if path.error is None)
    focus = contested(ballots(paths), settings.threshold, settings.focus)
    return replace(context, focus=focus, first_steps=first_voter.steps)


def _as_path(trail: Trail, settings: Settings) -> Path:
    """A path's ballot is its last step's. Verdicts that the program overruled are certain, and one more step."""
    standing = trail.standing
    probabilities = list(standing.probabilities)
    for index in trail.overruled:
        probabilities[index] = float(trail.right[index])
    switched_off = [name for name, own in settings.steps.items() if not own.samples]
    skipped = [name for name in trail.skipped if name not in switched_off]
    path = Path(steps=list(trail.steps), skipped=skipped, probabilities=probabilities)
    path.lacks_calibration = standing.lacks_calibration
    if trail.overruled:
        path.steps.append(result_step(trail.right, probabilities))
    if standing.scores is None:
        path.answer = selected(probabilities, settings.threshold)
        return path
    path.answer = [index for index, right in enumerate(trail.right) if right]
    if trail.overruled or list(standing.right) != list(trail.right):
        # The scores did not choose this set, so the path votes with its probabilities alone.
        path.probabilities = on_chosen_side(trail.right, probabilities, 0.5)
    else:
        path.scores = list(standing.scores)
        path.prior = standing.prior
    return path


def result_step(right: Sequence[bool], probabilities: Sequence[float]) -> StepResult:
    """The last step of a path whose verdicts come from the program's own code."""
    pairs = zip(right, probabilities, strict=True)
    return StepResult(name="result", nodes=[Node(right=each, probability=probability) for each, probability in pairs])


def on_chosen_side(right: Sequence[bool], probabilities: Sequence[float], threshold: float) -> list[float]:
    """Each probability, moved to the side of the threshold on which its verdict lies."""

    def moved(is_right: bool, probability: float) -> float:
        if probability in (0, 1):
            return float(is_right)
        return max(probability, threshold + _NUDGE) if is_right else min(probability, threshold - _NUDGE)

    return [moved(*pair) for pair in zip(right, probabilities, strict=True)]
