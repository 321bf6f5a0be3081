"""With `explain=True`, every option gets a text."""

import dspy

import rexgot
from rexgot import Option
from tests.fakes import oracle, question

DIALOGUE = ["A: Hello.", "B: The bus has left.", "A: It is not raining."]


def explain(asked=None, **settings):
    asked = asked or question(dialogue=DIALOGUE, target="")
    return rexgot.ReXGoT(**settings)(**asked.inputs(), explain=True).graph


def test_explanations_come_after_the_decision_and_do_not_change_it(engine):
    plain = rexgot.ReXGoT()(**question().inputs())
    assert plain.graph.explanations is None and explain(question()).probabilities == plain.probabilities


def test_the_named_turn_is_the_one_whose_removal_moves_the_score(engine):
    def lean(prompt, kind, place):
        if kind == "apt":
            return 4 if "bus" in prompt else -1
        return -6 if "raining" in prompt and place == 1 else -3

    engine.lean = lean
    graph = explain()
    assert graph.named_turns == [1, 2, 1, None]
    assert graph.explanations == [
        'Turn 2 speaks for it: "B: The bus has left."',
        'Turn 3 speaks against it: "A: It is not raining."',
        'Turn 2 speaks for it: "B: The bus has left."',
        "Nothing in the dialogue bears it out.",
    ]
    assert [[each.turn for each in own] for own in graph.support] == [[1], [], [1], []]


def test_a_near_miss_names_the_turn_that_speaks_for_it(engine):
    engine.lean = lambda prompt, kind, place: -6 if "bus" not in prompt else -0.5
    assert explain().explanations[0] == 'Turn 2 speaks for it, but not enough: "B: The bus has left."'


def test_turns_that_say_the_same_are_found_though_no_removal_matters(engine):
    engine.lean = lambda prompt, kind, place: 4 if kind == "apt" and ("bus" in prompt or "raining" in prompt) else -3
    assert [each.turn for each in explain().support[0]] == [1, 2]


def test_no_turn_is_named_if_none_moves_the_score(engine):
    engine.lean = lambda prompt, kind, place: 4 if kind == "apt" and prompt.count("\n") > 2 else -3
    graph = explain()
    assert graph.answer == [0, 2] and graph.named_turns == [None] * 4


def test_a_sentence_says_what_added_or_dropped_an_option(engine):
    asked = question("+---")
    engine.lean = lambda prompt, kind, place: 6 if kind == "apt" else -3 - (place != 1)
    two_right = {"count_prior": {"right": [0, 0, 30, 0], "wrong": [0]}}
    biases = dict(zip(asked.options, [-20, 0, 0, 0], strict=True))
    assert (
        explain(asked, rule=two_right)
        .explanations[1]
        .endswith("Added, because in your labels two options are often right.")
    )
    assert explain(asked, select="2+").explanations[1].endswith("Added, because `select` is 2+.")
    texts = explain(asked, rule={"option_bias": biases}).explanations
    assert "Dropped, because your labels had fewer" in texts[0] and "because" not in "".join(texts[1:])


def test_a_fallback_and_a_parent_say_what_they_follow_from(engine):
    options = [Option("odd thing top"), Option("apt thing below", parent="odd thing top"), "Other"]
    graph = explain(question(options=options, answer=None))
    assert graph.explanations[0].endswith('It is the parent of "apt thing below".')
    assert graph.explanations[2] == "It stands for no other option applying."


def test_on_an_api_the_text_is_the_reason_that_the_model_wrote_and_costs_no_call(server):
    with dspy.context(lm=rexgot.load_lm("api", cache=False)):
        rexgot.ReXGoT(paths=1)(**question().inputs())
        calls = len(server.bodies)
        graph = explain(question(), paths=1)
    assert graph.explanations == ["The model wrote: That follows from the greeting."] * 4
    assert len(server.bodies) == 2 * calls


def test_a_reason_for_the_list_does_not_support_an_option_that_was_rejected_after_it(server):
    class Overturning(rexgot.ReXGoT):
        def __init__(self):
            super().__init__(paths=1)
            self.accept = rexgot.Step("accept", "option -> fits: bool")

        def reason(self, **asked):
            return self.accept(**asked, earlier=super().reason(**asked).verdicts)

    def write(prompt):
        if "<fits>" in prompt:
            return "<fits>True</fits>"
        return (
            "<reason>None can be ruled out.</reason><excluded>[]</excluded>"
            if "<excluded>" in prompt
            else oracle(prompt)
        )

    server.write = write
    with dspy.context(lm=rexgot.load_lm("api", cache=False)):
        graph = Overturning()(**question("+-").inputs(), explain=True).graph
    assert graph.answer == [0, 1]
    assert graph.explanations[1] == "The model wrote no reason for this."
