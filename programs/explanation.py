"""A short text for every option, which says why it was or was not selected."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from rexgot.dialogue import one_line
from rexgot.option import name_of, with_parents
from rexgot.programs.attribution import TurnEffect
from rexgot.programs.decision.catch_alls import CatchAlls
from rexgot.programs.decision.priors import ANY
from rexgot.programs.decision.rule import DecisionRule, sigmoid
from rexgot.programs.graph import Graph, Support
from rexgot.programs.outcome import decided_again
from rexgot.programs.settings import Settings
from rexgot.question import Question

# In log-odds. A turn whose removal moves a score less than the first is not named. Less than the second, it may only
# be one of several that say the same.
_LEAST_EFFECT = 0.15
_CLEAR_EFFECT = 1.0
# The probability from which an option that is not selected was a near miss.
_NEAR_MISS = 0.2
_MOST_SUPPORTING = 3
# A further turn is listed only if it is nearly as good as the best.
_SHARE_OF_BEST = 0.8
_LONGEST_QUOTE = 160
_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def explained(
    question: Question, graph: Graph, settings: Settings, effects: Mapping[int, Sequence[TurnEffect]] | None
) -> Graph:
    """The graph with its explanations. Without `effects`, they are the reasons that the steps wrote."""
    everyone = range(len(question.options))
    if effects is None:
        texts = {index: _written_reason(graph, index) for index in everyone}
        named: dict[int, TurnEffect | None] = {}
    else:
        named = {
            index: _deciding_turn(own, index in graph.answer, graph.probabilities[index])
            for index, own in effects.items()
        }
        texts = {index: _describe_turn(question, named[index], index in graph.answer) for index in effects}
    texts |= _catch_all_texts(question, graph.answer)
    for index, sentence in _changes(question, graph, settings).items():
        texts[index] = f"{texts[index]} {sentence}"
    found = {
        "explanations": [texts[index] for index in everyone],
        "named_turns": [effect.turn if (effect := named.get(index)) else None for index in everyone],
        "support": effects and [_support(effects.get(index, ()), named.get(index)) for index in everyone],
    }
    return graph.model_copy(update=found)


def _deciding_turn(effects: Sequence[TurnEffect], selected: bool, probability: float) -> TurnEffect | None:
    """The turn that counts most for a selected option or a near miss, or most against any other."""
    if not effects:
        return None
    strongest = max(effects, key=lambda effect: effect.removal)
    if not selected:
        against = min(effects, key=lambda effect: effect.removal)
        if probability >= _NEAR_MISS and strongest.removal >= max(_LEAST_EFFECT, -against.removal):
            return strongest
        # Against an empty dialogue, a lone turn would seem to deny all that it does not mention.
        return against if against.removal <= -_CLEAR_EFFECT and len(effects) > 1 else None
    if strongest.removal >= _CLEAR_EFFECT:
        return strongest
    enough_alone = [effect for effect in effects if (effect.alone or 0) > 0]
    if enough_alone:
        return max(enough_alone, key=lambda effect: effect.removal)
    return strongest if strongest.removal >= _LEAST_EFFECT else None


def _describe_turn(question: Question, effect: TurnEffect | None, selected: bool) -> str:
    if effect is None:
        return (
            "It fits the dialogue, but no one turn bears it out."
            if selected
            else "Nothing in the dialogue bears it out."
        )
    text = one_line(question.dialogue[effect.turn])
    quote = text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE].rstrip() + "…"
    if selected:
        return f'Turn {effect.turn + 1} speaks for it: "{quote}"'
    how = "for it, but not enough" if effect.removal > 0 else "against it"
    return f'Turn {effect.turn + 1} speaks {how}: "{quote}"'


def _support(effects: Sequence[TurnEffect], named: TurnEffect | None) -> list[Support]:
    """The named turn of a selected option, and then those that bear it out about as well."""
    if named is None or named.alone is None:
        return []
    ranked = sorted(effects, key=lambda effect: (effect is not named, -(effect.alone or 0)))
    first, *others = (Support(turn=effect.turn, probability=sigmoid(effect.alone or 0)) for effect in ranked)
    least = max(0.5, _SHARE_OF_BEST * first.probability)
    return [first, *(each for each in others if each.probability > least)][:_MOST_SUPPORTING]


def _written_reason(graph: Graph, index: int) -> str:
    """The latest reason for the verdict that the option got in the end. One about it alone comes before a list's."""
    selected = index in graph.answer
    about_it: list[str | None] = []
    about_list: list[str | None] = []
    for path in graph.paths_of(index):
        steps = [] if path.error else [step for step in reversed(path.steps) if len(step.nodes) > index]
        judged = [(step, node) for step in steps if (node := step.nodes[index])]
        about_it += [node.reason for _, node in judged if node.right == selected]
        # A list's reason may not mention the option, so it is no support once a later step has said otherwise.
        about_list += [step.reason for step, _ in takewhile(lambda pair: pair[1].right == selected, judged)]
    reason = next(filter(None, about_it + about_list), None)
    return f"The model wrote: {one_line(reason)}" if reason else "The model wrote no reason for this."


def _catch_all_texts(question: Question, answer: Sequence[int]) -> dict[int, str]:
    catch_alls = CatchAlls.of(question.options)
    texts = {}
    for index in catch_alls.none:
        texts[index] = "No other option applies." if index in answer else "It stands for no other option applying."
    for index in catch_alls.all:
        texts[index] = "Every other option applies." if index in answer else "Not every other option applies."
    return texts


def _changes(question: Question, graph: Graph, settings: Settings) -> dict[int, str]:
    """For each option that the model's own scores would have decided otherwise, what changed it."""
    policy = settings.policy
    unlabelled = policy._replace(rule=None)
    # Each policy adds one thing to the one before, and the last to change an option is its cause.
    causes = [(unlabelled, f"`select` is {settings.select}")] if policy.select != ANY else []
    if rule := policy.rule:
        counted = DecisionRule(metric=rule.metric, slope=rule.slope, count_prior=rule.count_prior)
        if rule.count_prior:
            causes.append((policy._replace(rule=counted), _usual_count(len(graph.answer))))
        causes.append((policy, ""))
    before = decided_again(question, graph, unlabelled._replace(select=ANY))
    changed = set(before).symmetric_difference(graph.answer).intersection(CatchAlls.of(question.options).ordinary)
    sentences = {}
    for stage, cause in causes:
        after = decided_again(question, graph, stage)
        for index in changed.intersection(set(before).symmetric_difference(after)):
            sentences[index] = _describe_change(index in graph.answer, cause)
        before = after
    return sentences | _implied_parents(question, graph.answer)


def _describe_change(added: bool, cause: str) -> str:
    cause = cause or f"your labels had {'more' if added else 'fewer'} right options like it than the model expects"
    return f"{'Added' if added else 'Dropped'}, because {cause}."


def _usual_count(count: int) -> str:
    number = _NUMBERS[count] if count < len(_NUMBERS) else count
    return f"in your labels {number} {'option is' if count < 2 else 'options are'} often right"


def _implied_parents(question: Question, answer: Sequence[int]) -> dict[int, str]:
    return {
        parent: f'It is the parent of "{name_of(question.options[child])}".'
        for child in answer
        for parent in with_parents(question.options, [child])
        if parent != child
    }
