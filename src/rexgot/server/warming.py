"""Doing before the first request all that is slow only the first time."""

from rexgot.errors import ModelError
from rexgot.inference.records import answer_one, models_of
from rexgot.lm.model import NamedLM
from rexgot.programs.asking.stand_in import StandIn
from rexgot.programs.decision.wording import letter_vectors
from rexgot.programs.program import Program
from rexgot.question import Question

# The second one loads the language identifier, which plain English does not need.
_DIALOGUES = (["A: My parcel is late.", "B: I am sorry."], ["Mein Paket ist leider immer noch nicht angekommen."])
_QUESTION = "Why did the customer write?"
_OPTIONS = ["A delivery is late.", "A product is broken."]


def warm_up(program: Program, question: str | None, options: list[str] | None, explain: bool) -> None:
    """Answer made-up dialogues, which loads libraries, dictionaries and kernels. Nothing is sent to an API."""
    if not program.predictors():
        return
    is_local = all(isinstance(lm, NamedLM) and not lm.spec.is_api for lm in models_of(program))
    for dialogue in _DIALOGUES:
        asked = Question(dialogue=dialogue, question=question or _QUESTION, options=options or _OPTIONS, answer=[0])
        try:
            if is_local:
                answer_one(program, 0, asked, explain)
            elif len(program.steps) == len(program.predictors()):
                StandIn(asked).requests_of(program)
        except ModelError:
            raise
        except Exception:
            # A user's own program may not take a made-up dialogue.
            break
    if is_local:
        # Only a long dialogue needs this, and its library takes seconds to import.
        letter_vectors(_OPTIONS)
