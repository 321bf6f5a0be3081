"""Step I: option exclusion."""

from rexgot.programs.prompting.phrases import BEST_ANSWER, CONTEXT, OPTIONS, REASON_THEN_LETTERS
from rexgot.programs.prompting.wording import Wording, Wordings, one_line
from rexgot.programs.step import Finding, Step, Walk
from rexgot.question import LETTERS
from rexgot.signatures import ExcludeOptions


class OptionExclusion(Step):
    """Rules options out. Scored, it excludes what is unlikely as the answer: small models cannot name wrong ones."""

    name = "exclude"
    signature = ExcludeOptions
    wordings = Wordings(
        scored=(
            BEST_ANSWER,
            Wording('Someone says "{target}"\n{question}\nOptions:\n{options}'),
            Wording(
                "Read the conversation and answer the question.\n{dialogue}\nQuestion: {question_on_target}\n"
                "Options:\n{options}\nThe answer is",
                window=2,
                reverse=True,
            ),
        ),
        written=Wording(
            CONTEXT + OPTIONS + "By common sense, which options are unreasonable, and why? " + REASON_THEN_LETTERS,
            form="wrong letters",
        ),
    )


def describe_exclusions(walk: Walk, exclusions: Finding | None) -> str:
    """Step I's result, as the later steps read it in written reasoning."""
    if exclusions is None or walk.scored:
        return ""
    excluded = [
        f'({letter}) "{one_line(option)}"'
        for letter, option, node in zip(LETTERS, walk.question.options, exclusions.nodes, strict=False)
        if not node.right
    ]
    return f"Excluded so far: {', '.join(excluded) or 'none'}. {exclusions.result.reason}".strip()
