"""`finetune`: train the weights, then fit the decision rule to them."""

import random
import shutil
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any

import dspy
from accelerate import Accelerator, InitProcessGroupKwargs

from rexgot.data.loading import load_data
from rexgot.errors import InputError
from rexgot.eval.run_folder import locked
from rexgot.eval.runs import describe_setup
from rexgot.eval.statistics import intervals
from rexgot.inference.preflight import checked_keys
from rexgot.inference.records import answer_all, answered
from rexgot.lm.backends import backend_of
from rexgot.lm.model import describe
from rexgot.lm.usage import Meter
from rexgot.lm.weights import WEIGHT_FILES, Weights, checksum
from rexgot.optimize.finetuning.batches import Batches
from rexgot.optimize.finetuning.card import model_card
from rexgot.optimize.finetuning.examples import has_fixed_order, taught_template, varied
from rexgot.optimize.finetuning.memory import check_memory
from rexgot.optimize.finetuning.recipe import Recipe, starting_weights, trainable_steps
from rexgot.optimize.finetuning.record import TRAINING_FILE, TrainingRecord, resumed
from rexgot.optimize.finetuning.teacher import ANSWERS_FILE, Teacher
from rexgot.optimize.finetuning.trainable import TrainableModel
from rexgot.optimize.finetuning.trainer import Trainer, keeps_to_cpu
from rexgot.optimize.rule.cross_validation import learn_rule
from rexgot.optimize.rule.fitter import RuleFitter, usual_metric
from rexgot.optimize.rule.labelled import Labelled, labelled_rows
from rexgot.optimize.split import split
from rexgot.outputs import adopt, draft_of, write_atomically
from rexgot.programs.catalog import PROGRAM_FILE, load_program, save_program
from rexgot.programs.decision.priors import Metric
from rexgot.programs.decision.rule import DecisionRule
from rexgot.programs.own import as_program
from rexgot.programs.program import Program
from rexgot.programs.settings import Origin, StepSettings
from rexgot.question import Task, shared_options
from rexgot.storage import validated, write_json

_CHECKPOINT = "checkpoint/state.safetensors"
_CHECKS_PER_EPOCH = 2
_HELD_OUT_SHARE = 0.1
_FROZEN_STEP_WEIGHT = 0.5
# Fewer held-out questions say nothing of how many options are right.
_FEWEST_FOR_A_RULE = 20
_LONGEST_WAIT = timedelta(days=2)


def finetune(
    program: Program,
    trainset: Iterable[Any],
    out: str | Path,
    *,
    overwrite: bool = False,
    progress: Callable[..., None] | None = None,
    teacher: dspy.BaseLM | dspy.Module | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    full: bool = False,
    epochs: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    metric: Metric | None = None,
    count_prior: bool = True,
) -> Program:
    """Train `program`'s local model on its prompts, and return the tuned program.

    A second call resumes an interrupted training, and only refits the rule of a finished one.

    Args:
        out: The folder to write, which `load_program` opens.
        overwrite: Whether a training that is there is replaced, once the new one is finished.
        progress: Called with the work done, the work to do and a label.
        teacher: A model or a program whose probabilities are learned. The questions then need no labels.
        max_calls: Stop after this many calls of the teacher that are not cached.
        max_cost: Stop after this many US dollars.

    The other arguments are the fields of `Recipe`.
    """
    recipe = {name: value for name, value in locals().items() if name in Recipe.model_fields and value is not None}
    program = as_program(program)
    engine = backend_of(program.main_lm()).trainable_engine()
    if teacher is None and (max_calls, max_cost) != (None, None):
        raise InputError("a limit on calls or cost applies only to a teacher; add --teacher, or leave it out")
    folder = Path(out).resolve()
    draft = draft_of(folder, TRAINING_FILE) if overwrite else folder
    job = _Finetuning(program, trainset, draft, validated("finetune", Recipe, recipe), teacher)
    # The other processes wait while the first asks the teacher and fits the rule.
    patience = InitProcessGroupKwargs(timeout=_LONGEST_WAIT)
    accelerator = Accelerator(cpu=keeps_to_cpu(engine.device), kwargs_handlers=[patience])
    main = accelerator.is_main_process
    report = progress if progress and main else lambda *_: None
    with locked(job.folder) if main else nullcontext():
        with Meter(max_calls, max_cost).running():
            job.begin(accelerator, report)
        job.train(accelerator, report)
        if main:
            job.finish(report)
    if main:
        adopt(draft, folder, [*WEIGHT_FILES, ANSWERS_FILE, _CHECKPOINT])
    accelerator.wait_for_everyone()
    return load_program(program, state=folder)


def _with_step_settings(program: Program, name: str, **changes: Any) -> Program:
    steps = program.settings.steps
    return program.with_settings(steps=steps | {name: steps.get(name, StepSettings()).model_copy(update=changes)})


class _Finetuning:
    def __init__(
        self,
        program: Program,
        trainset: Iterable[Any],
        folder: Path,
        recipe: Recipe,
        teacher: dspy.BaseLM | dspy.Module | None,
    ) -> None:
        lm = program.main_lm()
        self.folder = folder
        self._recipe = recipe
        self._lm = lm
        self._teacher = None if teacher is None else Teacher(teacher, program, folder)
        self._soft: dict[str, Any] = {}
        self._steps = trainable_steps(program)
        self._program = program.with_settings(reasoning=program.asker().reasoning, rule=None)
        self._taught = {step.name: taught_template(program, step) for step in program.steps if step.name in self._steps}
        for name, template in self._taught.items():
            self._program = _with_step_settings(self._program, name, templates=[template.name], samples=1, weight=1.0)
        self._start = starting_weights(program)
        self._questions = load_data(trainset, labelled=teacher is None)
        if self._teacher:
            self._questions = [question.model_copy(update={"answer": None}) for question in self._questions]
        self._held_out, self._train = split(self._questions, _HELD_OUT_SHARE, recipe.seed)
        described = describe_setup(self._program, self._questions)
        setup = {
            "base model": lm.spec.source,
            "revision": described.lm["revision"],
            "adapter": self._start and self._start.checksum,
            "program": program.name,
            "reasoning": described.settings["reasoning"],
            "prompts hash": described.program_hash,
            "data hash": described.data_hash,
            **recipe.model_dump(exclude={"metric", "count_prior"}),
            "steps": self._steps,
            "templates": {name: template.name for name, template in self._taught.items()},
            "fixed order": has_fixed_order(self._program, self._questions),
            **({"teacher": self._teacher.describe()} if self._teacher else {}),
        }
        self._record = TrainingRecord(
            setup=setup, training_questions=len(self._train), held_out_questions=len(self._held_out)
        )

    def begin(self, accelerator: Accelerator, progress: Callable[..., None]) -> None:
        """Claim the folder, and get the teacher's answers."""
        self.folder.mkdir(parents=True, exist_ok=True)
        record = self._record = resumed(self.folder, self._record)
        recipe, engine = self._recipe, self._lm.engine
        if not record.checksum:
            check_memory(
                self._lm.name, engine.checkpoint.count_parameters(), recipe.full, engine.precision, engine.device
            )
        accelerator.wait_for_everyone()
        if accelerator.is_main_process and not record.checksum:
            write_json(self.folder / TRAINING_FILE, record)
            # Once training has begun, its questions must stay the same.
            if self._teacher and not (self.folder / _CHECKPOINT).exists():
                self._teacher.ask(self._questions, progress)
        accelerator.wait_for_everyone()
        if self._teacher:
            answered, soft = self._teacher.labelled(self._questions)
            self._held_out, self._train = split(answered, _HELD_OUT_SHARE, recipe.seed)
            self._soft, record.teacher_failed = dict(soft), len(self._questions) - len(answered)
            record.training_questions, record.held_out_questions = len(self._train), len(self._held_out)

    def train(self, accelerator: Accelerator, progress: Callable[..., None]) -> None:
        record, recipe, engine = self._record, self._recipe, self._lm.engine
        if record.checksum:
            return
        batcher = Batches(self._program, self._steps, engine.vocabulary, record.setup["fixed order"], self._soft)
        batches, record.untaught = batcher.for_training(self._train, recipe)
        held_out = batcher.for_checking(self._held_out)
        trainable = TrainableModel(engine, recipe, self._start)
        rate = recipe.learning_rate_for(engine.checkpoint.config)
        trainer = Trainer(trainable, accelerator, rate, self.folder / _CHECKPOINT)
        record.history = trainer.train(
            batches, held_out, _CHECKS_PER_EPOCH * recipe.epochs_for(len(self._train)), progress
        )
        if accelerator.is_main_process:
            trainable.save(self.folder)
            record.checksum = checksum(self.folder)
            write_json(self.folder / TRAINING_FILE, record)

    def finish(self, progress: Callable[..., None]) -> None:
        """Fit the rule with the merged weights, as they will run, and write the program and its card."""
        record, tuned = self._record, self._tuned_program()
        shutil.rmtree((self.folder / _CHECKPOINT).parent, ignore_errors=True)
        records = []
        for answer in answer_all(tuned, enumerate(self._held_out)):
            records.append(answer)
            progress(len(records), len(self._held_out), "fitting the rule")
        pairs = answered(self._held_out, records)
        metric = self._recipe.metric or usual_metric(self._questions)
        rule = DecisionRule(metric=metric)
        rows = labelled_rows(pairs)
        if len(rows) >= _FEWEST_FOR_A_RULE:
            fitter = RuleFitter(metric, self._recipe.count_prior)
            rule, _ = learn_rule(fitter, rows + self._varied_rows(tuned), tuned.settings.policy, self._recipe.seed)
            # The weights have learned from many more labels than these.
            rule = rule.model_copy(update={"untaught": []})
        tuned = tuned.with_settings(rule=rule)
        for (_, answer), row in zip(pairs, rows, strict=True):
            answer.answer = row.decided(tuned.settings.policy).answer
        record.scores, record.failed = intervals(self._held_out, records), len(records) - len(pairs)
        record.count_prior = bool(tuned.settings.rule and tuned.settings.rule.count_prior)
        save_program(tuned, self.folder / PROGRAM_FILE)
        write_json(self.folder / TRAINING_FILE, record)
        write_atomically(self.folder / "README.md", model_card(record))

    def _varied_rows(self, tuned: Program) -> list[Labelled]:
        """Half of the held-out questions with options dropped, so that the rule leans on no one answer count."""
        rng = random.Random(self._recipe.seed)
        questions = [] if shared_options(self._questions) else [varied(each, 1.0, rng) for each in self._held_out[::2]]
        return labelled_rows(answered(questions, answer_all(tuned, enumerate(questions))))

    def _tuned_program(self) -> Program:
        """A trained step keeps to the template that it learned."""
        base = self._lm.spec.source
        order = self._questions[0].options if self._record.setup["fixed order"] else None
        weights = Weights(
            folder=str(self.folder), base=base, checksum=self._record.checksum or "", steps=self._steps, order=order
        )
        weights.verify()
        tuned = self._program.with_settings(weights=weights)
        if order:
            # A second path would rotate the options.
            tuned = tuned.with_settings(paths=1, doubt=tuned.resolved_settings().doubt)
        for step in self._program.steps:
            if step.name not in self._steps:
                tuned = _with_step_settings(tuned, step.name, weight=_FROZEN_STEP_WEIGHT)
        earlier = self._program.origin.dialogues if self._program.origin else ()
        tuned.origin = Origin(
            method="finetune",
            lm=describe(self._lm),
            task=Task.of(self._questions),
            data_hash=self._record.setup["data hash"],
            dialogues=sorted({question.dialogue_key for question in self._questions}.union(earlier)),
            checked=checked_keys(() if self._teacher else self._questions, self._program.origin),
        )
        return tuned
