"""A user's own `Step`, and changes to a built-in one."""

import dspy
import pytest

import rexgot
from rexgot.errors import InputError
from rexgot.optimize.finetuning.examples import training_examples
from tests.conftest import ROOT
from tests.fakes import FakeEngine, fake_lm, question, questions

GUIDED = f"{ROOT}/examples/own_program.py:Guided"
BASE = "google/flan-t5-base"
ASKED = question("+-+-").inputs()


class PickOptions(dspy.Signature):
    """Pick what is polite."""

    options: dict[str, str] = dspy.InputField()
    polite: list[str] = dspy.OutputField()


def step_names(result):
    return [step.name for step in result.graph.paths[0].steps]


def evidence(result, name):
    step = next(step for step in result.graph.paths[0].steps if step.name == name)
    return [node.evidence for node in step.nodes]


@pytest.mark.parametrize("model", ["flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct", "api"])
def test_the_example_runs_shows_in_the_graph_is_compiled_and_loads_again(server, flan, model):
    lm = flan if model == "flan-t5-small" else rexgot.load_lm(model)
    asked = question("+-", 50).inputs()
    with dspy.context(lm=lm):
        compiler = rexgot.Compiler(trials=2, max_demos=1)
        compiled = compiler.compile(rexgot.load_program(GUIDED), trainset=questions(5, ["+-"]))
        rexgot.save_program(compiled, "guided.json")
        result = compiled(**asked)
        again = rexgot.load_program(GUIDED, state="guided.json")(**asked)
    first, *_, check = result.graph.paths[0].steps
    assert (first.name, check.name) == ("exclude", "check") and all(check.nodes)
    assert all("must be consistent" in prompt and "under the guideline" in prompt for prompt, _ in check.calls)
    assert "check" in [step["name"] for step in compiled.origin.report["steps"]]
    assert (again.answer, again.probabilities) == (result.answer, result.probabilities)


def test_it_adds_to_the_calibrated_scores_even_of_a_settled_question():
    engine = FakeEngine(name=BASE, skill=6)
    program = rexgot.load_program(GUIDED)
    with dspy.context(lm=fake_lm(engine)):
        plain = rexgot.ReXGoT()(**ASKED)
        guided = program(**ASKED)
        program.check.set_lm(fake_lm(FakeEngine(name=BASE, skill=-20)))
        overturned = program(**ASKED)
    assert step_names(guided) == [*step_names(plain), "check"] and guided.graph.prior == plain.graph.prior
    added = [score + more for score, more in zip(plain.graph.scores, evidence(guided, "check"), strict=True)]
    assert guided.graph.scores == pytest.approx(added) and guided.confidence > plain.confidence
    assert (guided.answer, overturned.answer) == ([0, 2], [1, 3])


@pytest.mark.parametrize("reasoning", ["scored", "written"])
def test_earlier_verdicts_reach_its_prompt_under_any_name(engine, reasoning):
    result = rexgot.load_program(GUIDED, reasoning=reasoning, paths=1)(**ASKED)
    assert result.answer == [0, 2] and step_names(result) == ["exclude", "analyse", "combine", "check"]
    assert 'So far: "an apt thing n0x0" is reasonable.' in engine.prompts[-1]


class Picking(rexgot.ReXGoT):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.pick = rexgot.Step("pick", PickOptions)

    def reason(self, **asked):
        return self.pick(**asked, earlier=super().reason(**asked).verdicts)


def test_a_subclass_weighs_the_step_that_it_adds(engine):
    plain = rexgot.ReXGoT(paths=1)(**ASKED)
    result = Picking(paths=1, steps={"pick": {"weight": 0.25}})(**ASKED)
    added = [score + more / 4 for score, more in zip(plain.graph.scores, evidence(result, "pick"), strict=True)]
    assert result.graph.scores == pytest.approx(added)
    with pytest.raises(InputError, match="has no step 'pik'"):
        Picking(steps={"pik": {"weight": 0.25}})(**ASKED)


def test_a_misnamed_input_is_refused(engine):
    with pytest.raises(InputError, match="has no input rules, and lacks rule"):
        rexgot.Step("own", "rule, option -> fits: bool")(**ASKED, rules="Be polite.")


def test_a_subclass_that_skips_its_parents_setup_is_told_so():
    class Bare(rexgot.ReXGoT):
        def __init__(self):
            self.pick = rexgot.Step("pick", PickOptions)

    with pytest.raises(InputError, match=r"call super\(\).__init__\(\)"):
        rexgot.evaluate(Bare(), [question()])


def test_a_step_beside_another_is_joined_with_it(engine):
    class Both(rexgot.ReXGoT):
        def __init__(self):
            super().__init__(paths=1)
            self.pick = rexgot.Step("pick", PickOptions)

        def reason(self, **asked):
            exclusions = self.exclude(**asked).verdicts
            picks = self.pick(**asked, earlier=exclusions).verdicts
            analysis = self.analyse(**asked, exclusions=exclusions).verdicts
            return self.combine(**asked, exclusions=exclusions, analysis=analysis, picks=picks)

    plain = rexgot.ReXGoT(paths=1)(**ASKED)
    result = Both()(**ASKED)
    assert sorted(step_names(result)) == ["analyse", "combine", "exclude", "pick"]
    added = [score + more for score, more in zip(plain.graph.scores, evidence(result, "pick"), strict=True)]
    assert result.graph.scores == pytest.approx(added)


@pytest.mark.parametrize("signature", [PickOptions, "question, option -> fits: bool"])
def test_it_runs_alone(engine, signature):
    assert [each.right for each in rexgot.Step("own", signature)(**ASKED).verdicts] == [True, False, True, False]


def test_it_is_taught_with_the_inputs_that_its_program_gives_it(engine):
    (examples,) = training_examples(rexgot.load_program(GUIDED), "check", [question("+-")])
    assert [example.right for example in examples] == [[True], [False]] and not engine.requests
    assert all("must be consistent" in example.prompt for example in examples)


def test_a_step_without_a_name_or_a_verdict_is_refused(engine):
    with pytest.raises(InputError, match="needs a name and a signature"):
        rexgot.Step(signature=PickOptions)
    with pytest.raises(InputError, match="gives no verdict"):
        rexgot.Step("own", "dialogue -> summary")(**ASKED)


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        (lambda signature: signature.with_instructions("Be stern."), "Be stern."),
        (lambda signature: signature.with_updated_fields("excluded", desc="the rude ones"), "the rude ones"),
        (lambda signature: PickOptions, "Pick what is polite."),
    ],
)
def test_setting_a_steps_signature_takes_effect_and_outlives_a_copy(engine, change, shown):
    program = rexgot.ReXGoT()
    program.exclude.signature = change(program.exclude.signature)
    assert program.deepcopy()(**ASKED).answer == [0, 2]
    assert shown in engine.prompts[0] and shown not in str(rexgot.OptionExclusion.signature)


def test_removing_an_input_that_the_prompt_shows_is_refused(engine):
    step = rexgot.OptionExclusion()
    step.signature = step.signature.delete("question")
    with pytest.raises(InputError, match="shows 'question'"):
        step(**ASKED)


def test_verdicts_that_the_caller_made_or_changed_are_obeyed(engine):
    exclusions = rexgot.OptionExclusion()(**ASKED).verdicts
    vetoed = [rexgot.Verdict(right=False), *exclusions[1:]]
    made = [rexgot.Verdict(right=right) for right in (False, True, True, True)]
    for given in (vetoed, made):
        verdicts = rexgot.Combination()(**ASKED, exclusions=given).verdicts
        assert [each.right for each in verdicts] == [False, False, True, False]
