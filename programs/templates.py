"""Every stock template. Saved programs and fitted weights know a template by its name, so a new text takes a new one.

The context comes first and the option last, so that a provider's prefix cache can serve the shared start.
"""

from rexgot.adapters.template import Template

_CONTEXT = "Dialogue:\n{dialogue}\nTarget: {target}\nQuestion: {question}\n"
_CHOICES = _CONTEXT + "Options:\n{options}\n"
_THEN_LETTERS = 'Give the rationale first, then end with "Answer:" and the letters, or "Answer: none".'
_THEN_YES_NO = 'Give the rationale before answering, and end with "Answer: yes" or "Answer: no".'
_STEP_BY_STEP = _CHOICES + "Which options are correct, and why? Let's think step by step."
_PROPOSED = (
    'Proposed answer: "{option}"\nIs the proposed answer reasonable, yes or no? Give the rationale before answering.'
)


def _reasoned(name: str, text: str, window: int | None = None) -> Template:
    return Template(name=name, text=text, rationale=text, prefix="{rationale} So the final answer is", window=window)


def _variant(template: Template, name: str, **changes: object) -> Template:
    return template.model_copy(update={"name": name, **changes})


BEST_ANSWER = Template(name="best-answer", text=_CHOICES + "Answer:")
BEST_ANSWER_REVERSED = _variant(BEST_ANSWER, "best-answer-reversed", reverse=True)
SOMEONE_SAYS = Template(name="someone-says", text='Someone says "{target}"\n{question}\nOptions:\n{options}')
CONVERSATION_REVERSED = Template(
    name="conversation-reversed",
    text="Read the conversation and answer the question.\n{dialogue}\nQuestion: {question_on_target}\n"
    "Options:\n{options}\nThe answer is",
    window=2,
    reverse=True,
)
MOST_LIKELY = Template(
    name="most-likely",
    text="{dialogue}\nBased on the conversation above, which statement is most likely true?\nOptions:\n{options}",
)
MOST_LIKELY_REVERSED = _variant(MOST_LIKELY, "most-likely-reversed", reverse=True)
PLAUSIBLE = Template(
    name="plausible",
    text="{dialogue}\n{question_on_target}\n"
    "Is the following answer plausible? Give the rationale before answering yes or no.",
    prefix="{option} The answer:",
)
ENTAILED = Template(
    name="entailed",
    text="{dialogue}\nBased on that paragraph can we conclude that the sentence below is true?\n{option}\n"
    "OPTIONS:\n- yes\n- it is not possible to tell\n- no",
    gain=0.4,
)
ENTAILED_NEAR = _variant(ENTAILED, "entailed-near", window=1)
# One request gives two readings: yes against no, which ranks best, and against both other replies, which has a zero.
FOLLOWS = _variant(ENTAILED, "follows", gain=1.0, labels=["yes", "it", "no"])
CERTAIN = _variant(FOLLOWS, "certain", against_all=True)
FOLLOWS_NEAR = _variant(FOLLOWS, "follows-near", window=1)
CERTAIN_NEAR = _variant(CERTAIN, "certain-near", window=1)
AFTER_RATIONALE = _reasoned("after-rationale", _STEP_BY_STEP)
# The parts are joined by a literal backslash and n, as `declare-lab/dialect` was trained.
NUMBERED = Template(
    name="numbered",
    text=r"{question} \n target: {target} \n {numbered_options} \n context: {dialogue}",
    turn_separator=" <utt> ",
)
NUMBERED_BARE = _variant(NUMBERED, "numbered-bare", bare=True)
# No list is long enough to have a Z.
BEST_ANSWER_ANCHORED = _variant(BEST_ANSWER, "best-answer-anchored", anchor="(Z", anchor_lift=9.0)
MOST_LIKELY_ANCHORED = _variant(MOST_LIKELY_REVERSED, "most-likely-anchored", anchor="(Z", anchor_lift=9.0)

# Asked which options are unreasonable, Flan-T5 names a right one.
REASON_TO_KEEP = _reasoned("reason-to-keep", _CHOICES + "Which options are reasonable? Let's think step by step.")
REASON_ON_OPTION = _reasoned("reason-on-option", _CONTEXT + "{exclusions}" + _PROPOSED, window=1)
REASON_ON_LONE_OPTION = _reasoned("reason-on-lone-option", _CONTEXT + _PROPOSED)
REASON_TO_CHOOSE = _reasoned(
    "reason-to-choose",
    _CHOICES + "{exclusions}{analysis}Given this, which options are reasonable? Let's think step by step.",
)

WHICH_UNREASONABLE = Template(
    name="which-unreasonable",
    text=_CHOICES + "By common sense, which options are unreasonable, and why? " + _THEN_LETTERS,
)
# Shown the lettered list, Flan-T5 replies with a letter instead of a yes or no.
IS_REASONABLE = Template(
    name="is-reasonable",
    text=_CONTEXT
    + '{exclusions}Proposed answer: "{option}"\nIs the proposed answer reasonable, yes or no? '
    + _THEN_YES_NO,
)
WHICH_REASONABLE = Template(
    name="which-reasonable",
    text=_CHOICES
    + "{exclusions}{analysis}Given this, which options are reasonable? There may be several. "
    + _THEN_LETTERS,
)
WHICH_CORRECT = Template(
    name="which-correct",
    text=_CHOICES + "Which options are correct? There may be several. Give their letters, or none.",
)
STEP_BY_STEP = Template(name="step-by-step", text=_STEP_BY_STEP + " There may be several. " + _THEN_LETTERS)
IS_CORRECT = Template(
    name="is-correct",
    text=_CONTEXT + 'Proposed answer: "{option}"\nIs the proposed answer correct, yes or no? ' + _THEN_YES_NO,
)
MOST_PLAUSIBLE = Template(
    name="most-plausible",
    text=_CHOICES + "Which option is the most plausible? Give its letter, or none if no option is correct.",
    single=True,
)
MOST_WRONG = Template(
    name="most-wrong",
    text=_CHOICES + "Which option is the most wrong? Give its letter, or none if no option is wrong.",
    single=True,
)
WRITE_OUT = Template(
    name="write-out",
    text=_CONTEXT + 'Choices:\n{option_texts}\nWrite out every correct choice in full, separated by "|".',
    max_tokens=96,
)
