"""One contract for every program, and what is particular to each."""

from itertools import count

import dspy
import pytest

import rexgot
from rexgot.errors import InputError, QuestionError
from rexgot.programs.asking.profile import Profiles, merged
from rexgot.programs.catalog import PROGRAMS
from tests.fakes import LISTED, OPTION, FakeEngine, fake_lm, oracle, question, questions


def ask(name="rexgot", asked=None, **settings):
    return rexgot.load_program(name, **settings)(**(asked or question()).inputs())


@pytest.mark.parametrize("reasoning", ["scored", "written"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_every_program_finds_the_answer_that_the_model_knows(engine, name, reasoning):
    result = ask(name, question("-+-++"), reasoning=reasoning, paths=4)
    assert result.answer == result.graph.answer == [1, 3, 4]
    assert [probability > 0.5 for probability in result.probabilities] == [False, True, False, True, True]
    assert result.graph.vote.counts == [0, 4, 0, 4, 4]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_in_prose_shows_its_demonstrations_to_every_step(engine, name):
    program = rexgot.few_shot(prose_program(name), questions(4, start=100), 2)
    assert program(**question().inputs()).answer == [0, 2]
    assert all(
        len({name.split("x")[0] for _, name in OPTION.findall(prompt)} - {"n0"}) == 2 for prompt in engine.prompts
    )


@pytest.mark.parametrize("reasoning", ["scored", "written"])
@pytest.mark.parametrize("pattern", ["-+--", "++++", "----", "+++-", "+", "-"])
def test_one_all_or_none_can_be_the_answer(engine, pattern, reasoning):
    assert ask(asked=question(pattern), reasoning=reasoning).answer == question(pattern).answer


@pytest.mark.parametrize("step", ["exclude", "analyse", "combine"])
def test_each_scored_step_alone_can_decide_the_answer(engine, step):
    program, asked, engine.skill = rexgot.ReXGoT(paths=1, select=1), question("+-").inputs(), 0
    assert program(**asked).answer == [0]
    getattr(program, step).set_lm(fake_lm(FakeEngine(skill=-1)))
    assert program(**asked).answer == [1]


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_written_reply_of_a_local_model_is_unparsable(engine, name):
    engine.write = lambda prompt: "Bananas, perhaps."
    graph = ask(name, reasoning="written").graph
    assert graph.unparsed == 0 and (name not in ("rexgot", "cot", "team") or graph.answer == [0, 2])


def test_the_first_written_path_of_a_local_model_is_greedy_and_the_others_are_sampled(engine):
    ask("cot", reasoning="written", paths=3)
    assert sorted(each.config.temperature for each in engine.requests if not each.config.extensions) == [0, 0.7, 0.7]


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("rexgot-no-rex", ["analyse", "combine"]),
        ("rexgot-no-got", ["exclude", "combine"]),
        ("rexgot-no-ci", ["exclude", "analyse"]),
        ("forward", ["take 1", "take 2", "take 3", "result"]),
        ("backward", ["remove 1", "remove 2", "remove 3", "result"]),
    ],
)
def test_the_graph_holds_only_what_ran(engine, name, steps):
    assert [step.name for step in ask(name, paths=1).graph.paths[0].steps] == steps


def test_team_shows_one_option_at_a_time_and_mcci_uses_its_published_format(engine):
    ask("team")
    assert [len(OPTION.findall(prompt)) for prompt in engine.prompts] == [1, 1, 1, 1]
    ask("mcci", question("+-"))
    assert engine.prompts[-1] == (
        r"What is or could be the cause of target? \n target: Good morning. \n "
        r"(0) an apt thing n0x0 (1) an odd thing n0x1 \n context: A: Hello number 0. <utt> B: Good morning."
    )


def test_mcci_reads_bare_numbers_as_its_checkpoint_writes_them(engine, flan):
    engine.read = lambda prompt, asked: [[0.0 if label in ("1", "3") else -9.0 for label in asked["labels"]]]
    assert ask("mcci").answer == [1, 3]
    for reply in ("1 n 3", r"1 \n 3", "an odd thing n0x1 n an odd thing n0x3"):
        engine.write = lambda prompt, reply=reply: reply
        assert ask("mcci", reasoning="written").answer == [1, 3]
    with dspy.context(lm=flan):
        assert ask("mcci").warnings == []


def test_only_a_contested_question_gets_more_paths(engine):
    assert len(ask(effort="high").graph.paths) == 1
    engine.skill = 0.2
    assert len(ask(effort="high").graph.paths) == 3


def prose_program(name="rexgot", **settings):
    """A program that has a local model write its verdicts too, as a stored one of format version 1 may."""
    program = rexgot.load_program(name, reasoning="written", **settings)
    for step in program.steps:
        step.profiles = Profiles(
            merged(
                step.profiles.layers,
                {"seq2seq": {"steps": {step.name: {"rationale_then_score": None, "score_then_reason": None}}}},
            )
        )
    return program


def in_prose(name="rexgot", **settings):
    return prose_program(name, **settings)(**question().inputs()).graph


def test_a_later_path_analyses_only_the_contested_options(server):
    seen = count()
    server.write = lambda prompt: "Answer: A" if "<analysis>" in prompt and next(seen) == 0 else oracle(prompt)
    with dspy.context(lm=rexgot.load_lm("api", cache=False)):
        graph = ask().graph
    assert [node.carried for node in graph.paths[2].steps[1].nodes] == [True, True, False, True]
    assert graph.answer == [0, 2]


def test_scored_paths_differ_by_order_and_share_their_yes_or_no_readings(engine):
    ask(paths=2)
    lists = [prompt for prompt in engine.prompts if LISTED.search(prompt)]
    assert len(lists) == 2 and len(set(engine.prompts)) == len(engine.prompts)


def test_an_unparsed_path_casts_no_vote_and_with_no_vote_the_question_fails(server):
    def write(prompt):
        return "I don't know" if server.bodies[-1]["seed"] == server.bodies[0]["seed"] else oracle(prompt)

    server.write = write
    with dspy.context(lm=rexgot.load_lm("api", cache=False, concurrency=1)):
        graph = ask("prompt", paths=3).graph
        assert (graph.vote.voters, graph.unparsed, graph.answer) == (2, 1, [0, 2])
        server.write = lambda prompt: "I don't know"
        with pytest.raises(QuestionError, match="none of 3 paths"):
            ask("prompt", paths=3)


def test_a_reason_that_hits_the_token_limit_is_kept_and_marked(engine):
    engine.write = lambda prompt: "yes" if "Reasoning so far" in prompt else ("It seems rather that", "length")
    node = in_prose("team").paths[0].steps[0].nodes[0]
    assert (node.right, node.reason, node.cut) == (True, "It seems rather that", True)


def test_a_step_keeps_its_prompts_and_replies(engine):
    exclusion, analysis, _ = ask(paths=1).graph.paths[0].steps
    assert exclusion.calls[0][0] == engine.prompts[0] and "yes" in exclusion.calls[0][1]
    assert {prompt for prompt, _ in analysis.calls} < set(engine.prompts)


def test_a_program_leaves_dspys_settings_history_and_cache_as_they_are(engine):
    lm = fake_lm(engine, cache=True)
    with dspy.context(lm=lm, trace=(trace := ["mine"])):
        before = dict(dspy.settings.copy()), dspy.cache, dspy.cache.memory_cache.maxsize
        rexgot.evaluate(rexgot.ReXGoT(), questions(5))
        assert (dict(dspy.settings.copy()), dspy.cache, dspy.cache.memory_cache.maxsize) == before
    assert (trace, lm.history) == (["mine"], [])


def test_an_option_with_braces_and_a_line_break_stays_one_option(engine):
    ask("prompt", question(options=["apt thing x {question}\n{0}", "odd thing y"], answer=None), reasoning="written")
    assert "(A) apt thing x {question} {0}\n(B) odd thing y" in engine.prompts[0]


def test_demonstrations_fit_their_step(engine):
    program = rexgot.few_shot(prose_program(paths=1), [question("+--", 100)], 1)
    program(**question().inputs())
    exclusion, analysis, *_, combination = (prompt.split("\n\n")[0] for prompt in engine.prompts)
    assert exclusion.endswith(" (B), (C)") and analysis.endswith(" yes") and combination.endswith(" (A)")


def test_demonstrations_never_come_from_an_evaluated_dialogue():
    train = questions(3)
    evaluated = [question(number=0, id="renamed"), question(number=9, id="dialogue-1")]
    assert rexgot.few_shot(rexgot.ReXGoT(), train, 1, evaluated=evaluated).exclude.predict.demos[0].id == "dialogue-2"
    with pytest.raises(InputError, match="there are 1"):
        rexgot.few_shot(rexgot.ReXGoT(), train, 2, evaluated=evaluated)


def test_bad_arguments_are_refused_in_one_line():
    with pytest.raises(InputError, match="paths: Input should be greater"):
        rexgot.ReXGoT(paths=0)
    with pytest.raises(InputError, match="no model is set"):
        ask()


def test_shots_are_of_every_length_but_the_longest():
    train = [question(number=number, dialogue=[f"A: {'la ' * number}la."], target="") for number in range(20)]
    draws = (rexgot.few_shot(rexgot.ReXGoT(), train, 4, seed=seed) for seed in range(30))
    drawn = {demo.id for program in draws for demo in program.exclude.predict.demos}
    assert drawn == {each.id for each in train[:18]}
