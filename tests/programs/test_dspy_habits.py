"""What a DSPy user does with any program."""

import asyncio
import json
import re
from pathlib import Path
from typing import Literal

import dspy
import pytest
from dspy.utils.callback import BaseCallback

import rexgot
from rexgot.errors import InputError
from rexgot.eval.runs import program_hash
from rexgot.lm.adapter import PlainAdapter
from rexgot.lm.backends import backend_of
from rexgot.programs.asking.profile import Profiles, shipped
from rexgot.signatures import ExcludeOptions
from tests.fakes import FakeEngine, fake_lm, field, question, questions

ASKED = question("+-+-").inputs()


@pytest.fixture
def api(server):
    with dspy.context(lm=rexgot.load_lm("api", cache=False)):
        yield server


def sent(server, call):
    """The messages of each request that `call` makes."""
    server.bodies.clear()
    call()
    return ["\n".join(message["content"] for message in body["messages"]) for body in server.bodies]


@pytest.mark.parametrize("model", ["engine", "api"])
def test_the_steps_run_alone_and_chain(request, model):
    request.getfixturevalue(model)
    first = rexgot.OptionExclusion()(**ASKED)
    second = rexgot.ErrorAnalysis()(**ASKED, exclusions=first.verdicts)
    third = rexgot.Combination()(**ASKED, exclusions=first.verdicts, analysis=second.verdicts)
    assert [each.probability > 0.5 for each in first.verdicts] == [True, False, True, False]
    for result in (second, third):
        assert [(each.option, each.right) for each in result.verdicts] == [(o, "apt" in o) for o in ASKED["options"]]
    assert [each.probability for each in third.verdicts] == pytest.approx(rexgot.ReXGoT(paths=1)(**ASKED).probabilities)


def test_verdicts_of_other_options_are_refused(engine):
    with pytest.raises(InputError, match="one per option"):
        rexgot.ErrorAnalysis()(**ASKED, exclusions=rexgot.OptionExclusion()(**ASKED).verdicts[1:])


def test_a_steps_predictor_asks_only_for_what_a_model_can_say(api):
    options = dict(zip("ABCD", ASKED["options"], strict=True))
    reply = rexgot.OptionExclusion().predict(**ASKED | {"options": options})
    assert reply.toDict() == {"reason": "That follows from the greeting.", "excluded": ["B", "D"]}


def test_an_instruction_a_description_and_step_ones_verdicts_each_reach_an_api_prompt(api):
    step, verdicts = rexgot.ErrorAnalysis(), rexgot.OptionExclusion()(**ASKED).verdicts
    flipped = [verdict.model_copy(update={"right": not verdict.right}) for verdict in verdicts]
    for given in (verdicts, flipped):
        prompt = sent(api, lambda given=given: step(**ASKED, exclusions=given))[0]
        shown = re.findall(r"\((\w)\)", field(prompt, "exclusions"))
        assert shown == [letter for letter, verdict in zip("ABCD", given, strict=True) if not verdict.right]
    step.predict.signature = step.predict.signature.with_instructions("Be stern.")
    step.predict.signature = step.predict.signature.with_updated_fields("right", desc="beyond any doubt")
    assert all("Be stern." in prompt and "beyond any doubt" in prompt for prompt in sent(api, lambda: step(**ASKED)))


def test_an_input_added_to_a_step_reaches_a_local_prompt(engine):
    step = rexgot.OptionExclusion()
    step.predict.signature = step.predict.signature.append("place", dspy.InputField(desc="where they are"), str)
    step(**ASKED, place="A bakery")
    assert engine.prompts[0].startswith("Place (where they are): A bakery\nPremise:")


def test_the_callers_adapter_is_used(api):
    api.write = lambda prompt: '{"answer": ["B"]}'
    with dspy.context(adapter=dspy.JSONAdapter()):
        assert rexgot.load_program("prompt")(**ASKED).answer == [1]
    assert "[[ ## options ## ]]" in api.bodies[0]["messages"][-1]["content"]


def test_a_local_model_takes_a_custom_adapter_and_warns_of_one_that_it_cannot_read(engine):
    class Terse(dspy.Adapter):
        def format(self, signature, demos, inputs):
            return dspy.adapters.Prompt(messages=(dspy.lm15.Message.user("Pick."),))

        def parse(self, signature, completion):
            return {"answer": ["D"]}

    with dspy.context(adapter=Terse()):
        assert rexgot.load_program("prompt")(**ASKED).answer == [3] and engine.prompts == ["Pick."]
    with dspy.context(adapter=dspy.JSONAdapter()):
        result = rexgot.ReXGoT()(**ASKED)
    assert result.answer == [0, 2] and any("JSONAdapter" in warning for warning in result.warnings)


def test_a_predictors_config_reaches_the_request_and_is_saved(api):
    program, engine = rexgot.load_program("prompt", reasoning="written"), FakeEngine()
    program.step.predict.update_config(max_tokens=500, temperature=0.9)
    rexgot.save_program(program, "program.json")
    rexgot.load_program("program.json")(**ASKED)
    program.set_lm(fake_lm(engine))
    program(**ASKED)
    assert (api.bodies[0]["max_tokens"], api.bodies[0]["temperature"]) == (500, 0.9)
    assert (engine.requests[0].config.max_tokens, engine.requests[0].config.temperature) == (500, 0.9)


def test_set_lm_needs_no_context_and_survives_compiling_and_saving():
    program, lm = rexgot.ReXGoT(paths=1), fake_lm()
    program.set_lm(lm)
    assert rexgot.evaluate(program, questions(2)).summary.em == 100
    for optimizer in ("search", "bootstrap"):
        assert rexgot.Compiler(optimizer=optimizer, trials=2).compile(program, trainset=questions(8)).get_lm() is lm
    program.save("program.json")
    program.load("program.json")
    assert program(**ASKED).answer == [0, 2]


def test_set_lm_chooses_the_reasoning_and_the_summary_names_who_answered(engine, server):
    program = rexgot.ReXGoT(paths=1)
    program.analyse.set_lm(rexgot.load_lm("api"))
    summary = rexgot.evaluate(program, [question()]).summary
    assert (summary.em, summary.models, list(summary.other_lms)) == (100, ["api", "fake"], ["analyse.predict"])
    assert len(engine.requests) == 2 and len(server.bodies) == 4
    program.set_lm(rexgot.load_lm("api"))
    assert rexgot.evaluate(program, [question()]).summary.title == "rexgot on api (written)"


@pytest.mark.parametrize("model", ["engine", "api"])
def test_chain_of_thought_takes_a_predictors_place(request, model):
    request.getfixturevalue(model)
    program = rexgot.ReXGoT(paths=1)
    program.exclude.predict = dspy.ChainOfThought(ExcludeOptions)
    rexgot.save_program(program, "program.json")
    for each in (program, rexgot.load_program("program.json")):
        result = each(**ASKED)
        assert result.answer == [0, 2] and "greeting" in result.graph.paths[0].steps[0].reason


def test_acall(engine):
    async def both():
        return await asyncio.gather(rexgot.ReXGoT().acall(**ASKED), rexgot.OptionExclusion().acall(**ASKED))

    result, step = asyncio.run(both())
    assert result.answer == [0, 2] and step.verdicts[0].right


@pytest.mark.parametrize("model", ["engine", "api"])
def test_callbacks_and_history_see_each_call(request, model, capsys):
    request.getfixturevalue(model)
    seen = []

    class Listener(BaseCallback):
        def on_adapter_format_start(self, **_):
            seen.append("format")

        def on_lm_start(self, **_):
            seen.append("lm")

        def on_adapter_parse_start(self, **_):
            seen.append("parse")

    program = rexgot.load_program("prompt")
    with dspy.context(callbacks=[Listener()]):
        program(**ASKED)
    assert list(dict.fromkeys(seen)) == ["format", "lm", *["parse"] * (model == "api")] and seen.count("lm") == 1
    program.inspect_history()
    assert "an odd thing n0x3" in capsys.readouterr().out


def test_examples_are_taken_wherever_questions_are(engine):
    train, test = ([rexgot.as_example(each) for each in part] for part in (questions(4, start=50), questions(3)))
    program = rexgot.few_shot(rexgot.ReXGoT(), train, 1, evaluated=test)
    assert rexgot.evaluate(program, test).summary.em == 100
    assert dspy.Evaluate(devset=test, metric=rexgot.exact_match)(program).score == 100


def test_track_usage_and_a_plain_lm_are_counted(server):
    lm = dspy.LM("openai/toy", model_type="chat", engine="lm15", api_base=server.url, api_key="unused", cache=False)
    with dspy.context(lm=lm), dspy.track_usage() as tracker:
        summary = rexgot.evaluate(rexgot.ReXGoT(paths=1), [question()]).summary
    assert summary.usage.input_tokens == tracker.get_total_tokens()["openai/toy"]["prompt_tokens"] == 600


def test_labelled_demonstrations_reach_an_api_in_each_steps_own_fields(api):
    program = dspy.LabeledFewShot().compile(rexgot.ReXGoT(paths=1), trainset=[rexgot.as_example(question("+--", 100))])
    program(**ASKED)
    exclusion, analysis, *_, combination = (body["messages"][2]["content"] for body in api.bodies)
    assert "<excluded>\n<item>\nB\n</item>\n<item>\nC" in exclusion and "<right>\nTrue" in analysis
    assert "<answer>\n<item>\nA\n</item>\n</answer>" in combination
    assert field(api.bodies[-1]["messages"][1]["content"], "exclusions") == "(B), (C) excluded"


def test_gepa_gets_feedback_in_words():
    example, prediction = rexgot.as_example(question("+-")), dspy.Prediction(answer=[1])
    result = rexgot.exact_match(example, prediction, None, "combine.predict", None)
    assert result.score == 0 and '"an apt thing n0x0" is right' in result.feedback and "n0x1" in result.feedback


def test_either_file_opens_through_either_loader(engine):
    program = rexgot.few_shot(rexgot.ReXGoT(threshold=0.4), questions(2, start=50), 1)
    rexgot.save_program(program, "ours.json")
    program.save("theirs.json")
    for path in ("ours.json", "theirs.json"):
        loaded = rexgot.ReXGoT()
        loaded.load(path)
        for each in (loaded, rexgot.load_program(path)):
            assert (program_hash(each), each.settings) == (program_hash(program), program.settings)


def test_a_saved_program_outlives_a_change_of_docstring_or_template(engine, monkeypatch):
    def behaviour(program):
        engine.requests.clear()
        program(**ASKED)
        return program_hash(program), sorted(engine.prompts)

    rexgot.save_program(rexgot.ReXGoT(paths=1), "program.json")
    before = behaviour(rexgot.load_program("program.json"))
    edited = json.loads(json.dumps(shipped().layers).replace("Premise:", "Well:"))
    monkeypatch.setattr(rexgot.OptionExclusion, "signature", ExcludeOptions.with_instructions("Rule out."))
    monkeypatch.setattr("rexgot.programs.step.shipped", lambda: Profiles(edited))
    assert behaviour(rexgot.load_program("program.json")) == before
    assert all(new != old for new, old in zip(behaviour(rexgot.ReXGoT(paths=1)), before, strict=True))


def test_a_saved_program_holds_no_key_and_no_address(server):
    program = rexgot.ReXGoT()
    program.set_lm(dspy.LM("openai/toy", api_base=server.url, api_key="sk-secret"))
    program.exclude.predict.update_config(api_key="sk-secret")
    rexgot.save_program(program, "program.json")
    assert not any(word in Path("program.json").read_text() for word in ("sk-secret", server.url))


@pytest.mark.parametrize(
    ("steps", "complaint"), [({"analyze": {}}, "no step 'analyze'"), ({"exclude": {"templates": [99]}}, "template 99")]
)
def test_unknown_steps_and_templates_are_refused(engine, steps, complaint):
    with pytest.raises(InputError, match=complaint):
        rexgot.ReXGoT(steps=steps)(**ASKED)


class Review(dspy.Signature):
    """Read the film review."""

    review: str = dspy.InputField()
    positive: bool = dspy.OutputField(desc="did the writer like the film")
    sentiment: Literal["very negative", "very positive"] = dspy.OutputField()
    summary: str = dspy.OutputField()


def test_any_signature_runs_on_flan_t5(flan):
    rexgot.load_lm("flan-t5-small")
    with dspy.context(lm=flan):
        good = dspy.Predict(Review)(review="A wonderful film. I loved every minute!")
        bad = asyncio.run(dspy.ChainOfThought(Review).acall(review="A terrible film. I hated every minute."))
    assert (good.positive, good.sentiment) == (True, "very positive") and good.summary
    assert (bad.positive, bad.sentiment) == (False, "very negative")


def test_a_plain_prompt_is_made_of_the_instructions_the_fields_and_the_demonstrations():
    prompt = PlainAdapter(backend_of(fake_lm())).format(
        Review, [{"review": "Dull.", "positive": False}], {"review": "Fun {x}."}
    )
    asking = "Positive (did the writer like the film)?\nOPTIONS:\n- yes\n- no"
    assert (
        prompt.messages[0].text
        == f"Read the film review.\n\nReview: Dull.\n{asking} no\n\nReview: Fun {{x}}.\n{asking}"
    )
