"""Which options a step asks about, and which are still in play after it."""

from collections.abc import Sequence

from rexgot.programs.asking.call import Call
from rexgot.programs.decision.catch_alls import CatchAlls
from rexgot.programs.trail import Trail
from rexgot.question import digest


def options_to_examine(call: Call) -> list[int]:
    """With none, the step asks nothing. No step asks about an option such as `Other`."""
    everyone = CatchAlls.of(call.question.options).ordinary
    earlier = call.earlier
    if earlier is None or call.path.every_option:
        return everyone
    if _is_needless(call, earlier):
        return []
    if call.role == "adds":
        return _not_ruled_out(earlier, everyone) if call.asker.reads_logits else everyone
    kept = _kept(call, everyone)
    if call.role == "refines":
        # A list that shows the earlier steps' reasons needs the excluded options too.
        shows_reasons = call.asker.reasoning == "written" and not call.form.per_option
        return _worth_refining(call, earlier, everyone if shows_reasons else kept)
    if call.has_long_list:
        return kept
    # A written step I may be wrong to exclude, so the paper takes a second look at every option.
    return kept if kept and not call.asker.writes_first else everyone


def options_in_play(call: Call, examined: Sequence[int]) -> list[int]:
    """Those that have a score after this step. One that step I excluded keeps its score, unless the caller did."""
    if call.role != "refines" or call.earlier is None:
        return list(examined)
    vetoed = call.trails["exclusions"].vetoed if "exclusions" in call.trails else set()
    return [index for index in call.earlier.evidence if index not in vetoed]


def _is_needless(call: Call, earlier: Trail) -> bool:
    """A user's own step is asked even if the others are sure, since it may know what they do not."""
    if earlier.overruled:
        return False
    if call.step_settings.samples == 0:
        return True
    settings = call.path.settings
    return not call.is_own and earlier.standing.is_settled(settings.threshold, settings.doubt)


def _kept(call: Call, options: list[int]) -> list[int]:
    exclusions = call.trails.get("exclusions")
    return [index for index in options if exclusions is None or exclusions.right[index]]


def _not_ruled_out(earlier: Trail, options: list[int]) -> list[int]:
    scores = earlier.standing.scores
    scored = [index for index in options if scores is None or scores[index] is not None]
    return [index for index in scored if index not in earlier.vetoed]


def _worth_refining(call: Call, earlier: Trail, kept: list[int]) -> list[int]:
    # Sorting by a hash gives an order that the caller's does not change.
    kept = sorted(
        filter(earlier.first_score, kept), key=lambda index: digest(call.template.cased(call.question.options[index]))
    )
    if call.form.per_option:
        return _most_doubtful(call, earlier, kept)
    return _likeliest_in_one_window(call, earlier, kept)


def _most_doubtful(call: Call, earlier: Trail, kept: list[int]) -> list[int]:
    settings = call.path.settings
    distances = {index: abs(earlier.standing.probabilities[index] - settings.threshold) for index in kept}
    doubtful = [index for index in kept if settings.doubt is None or distances[index] < settings.doubt]
    return sorted(doubtful, key=distances.__getitem__)[: call.most_refined]


def _likeliest_in_one_window(call: Call, earlier: Trail, kept: list[int]) -> list[int]:
    """Empty unless there are two to compare."""
    likeliest = sorted(kept, key=lambda index: -earlier.standing.probabilities[index])[: call.most_refined]
    windows = {index: first.window for index in likeliest if (first := earlier.first_score(index))}
    listed = [index for index in kept if index in windows and windows[index] == windows[likeliest[0]]]
    return listed if len(listed) > 1 else []
