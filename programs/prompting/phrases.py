"""Wordings, and parts of them, that several steps use.

The context comes first and the option last, so that a provider's prefix cache can serve the shared start.
"""

from rexgot.programs.prompting.wording import Wording

CONTEXT = "Dialogue:\n{dialogue}\nTarget: {target}\nQuestion: {question}\n"
OPTIONS = "Options:\n{options}\n"

REASON_THEN_LETTERS = 'Give the rationale first, then end with "Answer:" and the letters, or "Answer: none".'
REASON_THEN_YES_NO = 'Give the rationale before answering, and end with "Answer: yes" or "Answer: no".'

BEST_ANSWER = Wording(CONTEXT + OPTIONS + "Answer:")
ENTAILED = Wording(
    "{dialogue}\nBased on that paragraph can we conclude that the sentence below is true?\n{option}\n"
    "OPTIONS:\n- yes\n- it is not possible to tell\n- no",
    form="yes/no",
    gain=0.4,
)
