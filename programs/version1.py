"""Programs of format version 1, whose files named no templates and held each step's verdicts as one list."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, model_validator

from rexgot.adapters.template import StepTemplates
from rexgot.programs import templates
from rexgot.question import Question, digest
from rexgot.storage import validated

if TYPE_CHECKING:
    from rexgot.programs.program import Program

# That release's docstrings, by step. Any other instructions in its files are an optimizer's.
INSTRUCTIONS = {
    "exclude": "Use common sense to rule out the options that cannot answer the question about the dialogue.",
    "analyse": "Examine one option at a time, and judge whether it is a reasonable answer to the question about the "
    "dialogue.",
    "combine": "Weigh what is known about the options, and decide which answer the question about the dialogue.",
    "answer": "Decide which options answer the question about the dialogue.",
    "think": "Think step by step, then decide which options answer the question about the dialogue.",
    "take": "Pick the option that best answers the question about the dialogue.",
    "remove": "Pick the option that is the worst answer to the question about the dialogue.",
    "classify": "Judge whether a single option answers the question about the dialogue.",
    "write": "Write out every right answer to the question about the dialogue.",
    "number": "Give the numbers of the options that answer the question about the dialogue.",
}
# The steps whose scored templates have changed since: the ones that took turns, and the place of the one taught.
_TEMPLATES = {
    "exclude": ([templates.BEST_ANSWER, templates.SOMEONE_SAYS, templates.CONVERSATION_REVERSED], 0),
    "analyse": ([templates.PLAUSIBLE, templates.ENTAILED_NEAR, templates.ENTAILED], 1),
    "combine": ([templates.MOST_LIKELY_REVERSED, templates.MOST_LIKELY, templates.BEST_ANSWER_REVERSED], 0),
    "classify": ([templates.ENTAILED], 0),
    "answer": ([templates.BEST_ANSWER], 0),
    "number": ([templates.NUMBERED], 0),
}


class _Verdict(BaseModel):
    right: bool
    evidence: float | None = None
    source: Literal["logits", "text", "carried"] = "text"
    reason: str = ""
    cut: bool = False


class _Demo(Question):
    model_config = ConfigDict(extra="ignore")

    exclusions: str | None = None
    analysis: str | None = None
    verdicts: list[_Verdict] | None = None
    reason: str | None = None

    @model_validator(mode="after")
    def _one_per_option(self) -> "_Demo":
        if self.verdicts is not None and len(self.verdicts) != len(self.options):
            raise ValueError("verdicts: there must be one per option")
        return self


class _Step(BaseModel):
    instructions: str
    demos: list[_Demo]


class _Steps(BaseModel):
    steps: dict[str, _Step]


def upgraded(place: Path | str, content: Mapping[str, Any]) -> Mapping[str, Any]:
    """A version 1 file, of `save_program` or of DSPy's `save`, in today's layout. Any other stays as it is."""
    if isinstance(content.get("tuning"), Mapping):
        return {"format_version": 1, **content["tuning"], **{key: content[key] for key in content if key != "tuning"}}
    if content.get("format_version") != 1:
        return content
    predictors = {
        f"{name if name in ('exclude', 'analyse', 'combine') else 'step'}.predict": {
            "signature": {"instructions": step.instructions, "fields": []},
            "demos": [demo.model_dump(exclude_none=True) for demo in step.demos],
        }
        for name, step in validated(place, _Steps, content).steps.items()
    }
    return {key: value for key, value in content.items() if key != "steps"} | predictors


def restore(program: "Program") -> None:
    """Make the program ask and decide as that release did. Its stored field descriptions were those of other fields."""
    for step in program.steps:
        instructions = step.predictor.signature.instructions
        stock = INSTRUCTIONS.get(step.name, instructions)
        implied = instructions == step.templates.instructions
        step.predictor.signature = step.signature.with_instructions(stock if implied else instructions)
        scored, taught = _TEMPLATES.get(step.name, (step.templates.scored, 0))
        written = templates.NUMBERED if step.name == "number" else step.templates.written
        step.templates = StepTemplates(
            instructions=stock, written=written, scored=scored, taught=(scored or [written])[taught].name
        )
        step.constants = None


def as_released(program: "Program") -> "Program":
    """A copy that goes on with a run or a training which that release began."""
    program = program.deepcopy()
    restore(program)
    return program


def program_hash(program: "Program") -> str | None:
    """The hash by which that release's runs and trainings know the program; None if it could not have held it."""
    steps = {
        step.name: {"instructions": step.predictor.signature.instructions, "demos": [*map(dict, step.predictor.demos)]}
        for step in program.steps
    }
    try:
        return digest(_Steps.model_validate({"steps": steps}).model_dump(mode="json", exclude_none=True))
    except ValueError:
        return None
