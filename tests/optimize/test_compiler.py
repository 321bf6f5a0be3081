import json
import subprocess
import sys
import threading
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.errors import InputError, RexgotWarning
from rexgot.eval.compile_record import CompileRecord, TrialResult, front
from rexgot.optimize.search.demonstrations import bootstrap
from rexgot.optimize.search.objective import Objective
from rexgot.optimize.split import split
from tests.conftest import ROOT
from tests.fakes import OPTION, FakeEngine, fake_lm, question, questions

# Always two wrong options, which a count prior can learn.
PATTERNS = ("+-+-+", "-+++-", "+--")
TRAIN, TEST = questions(48, PATTERNS), questions(30, PATTERNS, start=500)


@pytest.fixture
def noisy(engine):
    engine.skill, engine.noise = 0.6, 1.0
    return engine


def trials_started(monkeypatch):
    started, call = [], Objective.__call__
    monkeypatch.setattr(Objective, "__call__", lambda self, trial: started.append(trial.number) or call(self, trial))
    return started


def lists():
    """A program of few calls, where the steps do not matter."""
    return rexgot.load_program("rexgot-no-got")


def compiled(program=None, trainset=TRAIN, valset=None, **options):
    # The letters of `apt` and `odd` would give the labels away.
    compiler = rexgot.Compiler(**{"trials": 5, "encoder": None} | options)
    result = compiler.compile(program or rexgot.ReXGoT(), trainset=trainset, valset=valset)
    return result, CompileRecord.model_validate(result.origin.report)


def test_compiling_returns_a_new_program_that_is_better_on_unseen_questions(noisy):
    student = rexgot.ReXGoT()
    program, record = compiled(student, [rexgot.as_example(row) for row in TRAIN[:30]], trials=2)
    before, after = (rexgot.evaluate(each, TEST).summary for each in (student, program))
    assert after.em > before.em + 10
    assert record.count_prior and after.count_prior and "learned answer count" in after.title
    assert record.held_out.gain["em"].value > 0 and student.settings == rexgot.ReXGoT().settings


def test_tags_are_compiled_for_f1_and_other_questions_for_exact_match(noisy):
    tagged = [row.model_copy(update={"options": TRAIN[0].options}) for row in TRAIN[:18:3]]
    metrics = [compiled(lists(), rows, trials=1)[1].metric for rows in (tagged, TRAIN[:6])]
    assert metrics == ["f1", "em"]


def test_the_count_prior_can_be_forbidden(noisy):
    program, record = compiled(lists(), TRAIN[:24], count_prior=False, metric="f1", trials=1)
    assert not record.kept_baseline and not record.count_prior
    assert (program.settings.rule.metric, program.settings.rule.count_prior) == ("f1", None)


def test_the_search_is_seeded_and_repeats_no_request(noisy):
    runs = []
    for seed in (0, 0, 1):
        noisy.requests.clear()
        runs.append(
            [trial.parameters for trial in compiled(lists(), seed=seed, trainset=TRAIN[:9], trials=8)[1].trials]
        )
        asked = [repr(request) for request in noisy.requests]
        assert len(asked) == len(set(asked))
    assert runs[0] == runs[1] != runs[2]


def test_trials_that_would_overspend_are_pruned_and_free_ones_go_on(noisy):
    _, record = compiled(lists(), trials=8, passes=100, trainset=TRAIN[:30])
    _, frugal = compiled(lists(), trials=8, passes=1.2, trainset=TRAIN[:30])
    assert frugal.usage.fresh_tokens < record.usage.fresh_tokens
    pruned = [trial.number for trial in frugal.trials if trial.score is None]
    assert any(trial.score is not None for trial in frugal.trials[min(pruned) :])


def test_the_search_tries_demonstrations_for_each_step_and_leaving_a_step_out(engine):
    engine.skill = 0.5
    _, record = compiled(trials=10, trainset=TRAIN[:9])
    assert all(
        any(each.parameters[f"{name}.samples"] == 0 for each in record.trials) for name in ("analyse", "combine")
    )
    tried = {name for trial in record.trials for name, value in trial.parameters.items() if ".demos" in name and value}
    assert tried == {"exclude.demos", "analyse.demos", "combine.demos"}


def test_progress_foretells_the_work_left_within_a_factor_of_two(noisy):
    seen = []
    compiled(trials=8, progress=lambda done, total: seen.append((done / total, sum(map(len, noisy.prompts)))))
    shares, whole = [share for share, _ in seen], seen[-1][1]
    assert shares == sorted(shares) and shares[0] < 0.1 and shares[-1] == 1
    errors = [read * (1 / share - 1) / (whole - read) for share, read in seen if 0.2 < share < 0.5]
    assert errors and 0.5 < min(errors) <= max(errors) < 2


def test_the_search_never_sees_the_held_out_questions(noisy):
    seen_at_last_trial = []
    compiled(lists(), TRAIN[:9], TEST[:3], progress=lambda done, total: seen_at_last_trial.append(len(noisy.requests)))
    searching, afterwards = noisy.prompts[: seen_at_last_trial[-2]], noisy.prompts[seen_at_last_trial[-2] :]
    assert not any("number 500" in prompt for prompt in searching)
    assert any("number 500" in prompt for prompt in afterwards)


def test_a_split_keeps_a_dialogue_whole_whether_known_by_id_or_by_text():
    rows = [question(number=index // 2, id=f"chain-{(index + 1) // 2}") for index in range(6)] + questions(8, start=10)
    for seed in range(8):
        assert {sum(row in part for row in rows[:6]) for part in split(rows, 0.5, seed)} == {0, 6}


def test_without_a_gain_the_baseline_is_kept(engine):
    program, record = compiled(lists(), questions(12), valset=questions(4, start=50), trials=2)
    assert record.kept_baseline and program.settings.rule is None and record.held_out.gain["em"].value <= 0


def test_only_calls_that_agree_with_the_labels_become_demonstrations(engine):
    engine.lean = lambda prompt, kind, place: (1 if kind == "apt" else -1) * (4 if "Hypothesis: an" in prompt else -1)
    demos = bootstrap(rexgot.ReXGoT(paths=1), questions(3))
    assert {name: len(found) for name, found in demos.items()} == {"exclude": 0, "analyse": 3, "combine": 0}


@pytest.mark.parametrize(("name", "reasoning"), [("rexgot", "written"), ("forward", "scored"), ("ccid", "written")])
def test_other_programs_and_reasoning_compile(noisy, name, reasoning):
    _, record = compiled(rexgot.load_program(name, reasoning=reasoning), TRAIN[:6], passes=50)
    assert sum(trial.score is not None for trial in record.trials) >= 4


def helped_by_demonstrations(engine):
    engine.lean = lambda prompt, kind, place: (1 if kind == "apt" else -1) * (4 if "\n\n" in prompt else -1)


def test_a_teacher_supplies_demonstrations_and_the_file_reloads_in_a_new_process(engine):
    helped_by_demonstrations(engine)
    program, _ = compiled(
        rexgot.load_program("prompt"), TRAIN[:15], teacher=fake_lm(FakeEngine(name="teacher")), trials=4, passes=50
    )
    assert program.step.predict.demos
    rexgot.save_program(program, "program.json")
    script = (
        "import dspy, json, rexgot; from tests import fakes\n"
        "engine = fakes.FakeEngine(noise=1); dspy.configure(lm=fakes.fake_lm(engine))\n"
        f"program = rexgot.load_program({str(Path('program.json').resolve())!r})\n"
        "graph = program(**fakes.question(number=999).inputs()).graph\n"
        "print(json.dumps([program.settings.model_dump_json(), sorted(engine.prompts), graph.model_dump_json()]))"
    )
    there = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, check=True)
    here = FakeEngine(noise=1)
    with dspy.context(lm=fake_lm(here)):
        graph = program(**question(number=999).inputs()).graph
    assert json.loads(there.stdout) == [
        program.settings.model_dump_json(),
        sorted(here.prompts),
        graph.model_dump_json(),
    ]


@pytest.mark.parametrize("optimizer", ["search", "labeled", "bootstrap"])
def test_at_most_zero_demonstrations(noisy, optimizer):
    program, _ = compiled(max_demos=0, optimizer=optimizer, trainset=TRAIN[:6], passes=50)
    assert not any(step.predict.demos for step in program.steps)
    assert all(len({name.split("x")[0] for _, name in OPTION.findall(prompt)}) <= 1 for prompt in noisy.prompts)


def test_a_model_that_is_never_right_keeps_the_baseline_and_says_why(engine):
    engine.write = lambda prompt: "Answer: none"
    program, record = compiled(rexgot.load_program("prompt", reasoning="written"), TRAIN[:12])
    assert record.kept_baseline and program.settings.rule is None
    assert record.notes[0].startswith("The search went on without demonstrations") and "never right" in record.notes[1]
    assert record.trials == []


def test_a_model_that_says_yes_to_everything_is_mended_by_the_rule(engine):
    engine.lean = lambda prompt, kind, place: 3 if kind == "apt" else 1
    program, record = compiled(trainset=TRAIN[:24], max_demos=1)
    assert not record.kept_baseline and program(**TRAIN[-1].inputs()).answer == TRAIN[-1].gold


def test_overlap_and_another_model_are_warned_of(noisy):
    with pytest.warns(RexgotWarning, match="did not train on 2 of the dialogues, which the validation data has too"):
        program, _ = compiled(trainset=TRAIN[:12], valset=TRAIN[10:16], trials=1)
    with pytest.warns(RexgotWarning, match="learned from 3 of these dialogues"):
        rexgot.evaluate(program, TRAIN[:3] + TEST[:3])
    with (
        dspy.context(lm=fake_lm(FakeEngine(name="other"))),
        pytest.warns(RexgotWarning, match="tuned for fake, not other"),
    ):
        program(**question().inputs())


def test_an_interrupted_search_resumes_without_repeating_finished_trials(noisy, monkeypatch):
    options = {"storage": "sqlite:///study.db", "trials": 4, "trainset": TRAIN[:9], "passes": 50}
    started, judge = trials_started(monkeypatch), Objective.judge

    def interrupting(*arguments):
        if started[-1:] == [2]:
            raise KeyboardInterrupt
        return judge(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Objective, "judge", interrupting)
        compiled(**options)
    _, record = compiled(**options)
    assert started == [0, 1, 2, 3, 4]
    assert [trial.number for trial in record.trials] == [0, 1, 3, 4]
    assert compiled(**options)[1].trials == record.trials


def test_a_limit_on_calls_picks_a_cheap_trial_or_says_that_there_is_none(noisy):
    program, _ = compiled(trainset=TRAIN[:9], max_calls_per_question=8, trials=3)
    assert rexgot.evaluate(program, TEST[:9]).summary.usage.calls <= 8 * 9
    with pytest.raises(InputError, match=r"cheapest trial makes [3-9]\.\d calls"):
        compiled(trainset=TRAIN[:9], max_calls_per_question=2, trials=1)


def test_a_timeout_ends_the_search(noisy):
    _, record = compiled(trainset=TRAIN[:6], timeout=1e-9)
    assert record.trials == [] and record.kept_baseline and "--timeout" in " ".join(record.notes)


def test_the_front_holds_the_trials_that_nothing_cheaper_matches():
    points = [(100, 50), (200, 50), (300, 60), (300, 55), (None, None)]
    trials = [
        TrialResult(number=n, parameters={}, tokens=tokens, score=score) for n, (tokens, score) in enumerate(points)
    ]
    assert [trial.number for trial in front(trials)] == [0, 2]


def test_a_least_score_chooses_the_cheapest_trial_that_reaches_it(noisy):
    noisy.name = "google/flan-t5-base"
    with dspy.context(lm=fake_lm(noisy)):
        _, record = compiled(trainset=TRAIN[:12], min_score=1, max_demos=0, trials=3, passes=50)
        assert record.chosen == min(record.trials, key=lambda trial: trial.tokens).number
        assert "No trial reached" in " ".join(compiled(lists(), TRAIN[:12], min_score=100, trials=1)[1].notes)


def test_two_workers_on_one_storage_run_each_trial_once(noisy, monkeypatch):
    options = {"storage": "sqlite:///study.db", "trials": 3, "trainset": TRAIN[:9], "passes": 50}
    started, once, others, judge = trials_started(monkeypatch), threading.Lock(), [], Objective.judge

    def joined_by_another(*arguments):
        if started[-1:] == [2] and once.acquire(blocking=False):
            with dspy.context(lm=fake_lm(FakeEngine(0.6, 1.0)), adapter=None):
                others.append(compiled(lists(), **options)[1])
        return judge(*arguments)

    monkeypatch.setattr(Objective, "judge", joined_by_another)
    _, record = compiled(lists(), **options)
    assert [[trial.number for trial in each.trials] for each in (*others, record)] == [[0, 1], [0, 1, 2]]


def test_a_worker_on_other_hardware_is_told_that_it_shares_nothing(noisy):
    for precision, told in (("int8", False), ("bfloat16", True)):
        noisy.describe = lambda precision=precision: {"model": "fake", "precision": precision}
        _, record = compiled(lists(), TRAIN[:6], storage="sqlite:///study.db", trials=1)
        assert ("another device or precision" in " ".join(record.notes)) == told
