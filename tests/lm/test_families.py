"""One contract for the scorer on every family of real model."""

import shutil
from pathlib import Path

import dspy
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download

import rexgot
from rexgot.errors import ModelError
from rexgot.lm.backends import Choice, backend_of

pytestmark = pytest.mark.real_model
CHAT, ENTAILMENT = "HuggingFaceTB/SmolLM2-135M-Instruct", "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
TAGS = ["A delivery is late.", "A product is broken.", "The customer wants a refund."]
ASKED = {"dialogue": ["Customer: My parcel is a week late."], "question": "Why did the customer write?"}


@pytest.fixture(scope="module", params=["flan-t5-small", CHAT, ENTAILMENT])
def lm(request):
    return rexgot.load_lm(request.param, precision="float32", cache=False)


def log_odds(lm, options, **asked):
    with dspy.context(lm=lm):
        graph = rexgot.ReXGoT(doubt=0)(**ASKED | asked, options=options).graph
    return [node.evidence for node in graph.paths[0].steps[0].nodes]


def test_an_options_score_does_not_depend_on_the_others_or_their_order(lm):
    together = log_odds(lm, TAGS)
    assert log_odds(lm, TAGS[::-1])[::-1] == pytest.approx(together, abs=1e-3)
    assert log_odds(lm, TAGS[1:2]) == pytest.approx(together[1:2], abs=1e-3)
    assert len({round(each, 3) for each in together}) == 3


def test_a_named_option_is_read_by_its_description(lm):
    assert log_odds(lm, [rexgot.Option("x1", TAGS[0])]) == pytest.approx(log_odds(lm, TAGS[:1]))


def test_control_tokens_in_a_dialogue_stay_text(lm):
    tokenizer = lm.engine.checkpoint.load_tokenizer()
    controls = tokenizer.all_special_tokens[:8]
    read = set(lm.engine.vocabulary.encode(" ".join(controls))) - {tokenizer.unk_token_id}
    assert not read & set(tokenizer.all_special_ids) and len(log_odds(lm, TAGS, dialogue=controls)) == 3


def test_scores_are_those_of_the_family_s_stock_interface(lm):
    backend, source = backend_of(lm), lm.engine.checkpoint.source
    if source == ENTAILMENT:
        pipeline = transformers.pipeline("zero-shot-classification", model=source, dtype=torch.float32)
        found = pipeline(ASKED["dialogue"][0], TAGS, hypothesis_template="{}", multi_label=True)
        expected = [found["scores"][found["labels"].index(tag)] for tag in TAGS]
        assert torch.tensor(log_odds(lm, TAGS)).sigmoid().tolist() == pytest.approx(expected, abs=1e-3)
        return
    model, tokenizer = lm.engine.checkpoint.load_model(torch.float32, "cpu"), lm.engine.checkpoint.load_tokenizer()
    chat, prompt = source == CHAT, "Is this so? Reply Yes or No:"
    choice = Choice(backend.prompt(prompt), ["Yes", "No"], TAGS if chat else [""], ends_prompt=chat)
    for part, reply in zip(choice.parts, backend.choose(choice, {}), strict=True):
        if chat:
            turns = [{"role": "user", "content": f"{prompt} {part}"}]
            inputs = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
        else:
            inputs = {**tokenizer(prompt, return_tensors="pt"), "decoder_input_ids": torch.tensor([[0]])}
        labels = [tokenizer.encode(label, add_special_tokens=False)[0] for label in choice.labels]
        assert reply.logprobs == pytest.approx(model(**inputs).logits[0, -1, labels].log_softmax(0).tolist(), abs=0.01)


def test_it_writes_or_is_refused_with_a_model_that_can(lm):
    program = rexgot.load_program("cot", reasoning="written")
    program.step.predict.update_config(max_tokens=6)
    with dspy.context(lm=lm):
        if lm.name == ENTAILMENT:
            with pytest.raises(ModelError, match="use flan-t5-base"):
                program.prepare()
        else:
            assert program(**ASKED, options=TAGS).graph.paths[0].steps[0].reason


def test_it_compiles(lm):
    rows = [
        rexgot.Question(dialogue=[text], question="Why?", options=TAGS[:2], answer=[place % 2])
        for place, text in enumerate(["Still no parcel.", "It is cracked.", "Where is it?", "It fell apart."])
    ]
    with dspy.context(lm=lm):
        compiled = rexgot.Compiler(trials=1, encoder=None).compile(rexgot.ReXGoT(), trainset=rows)
        assert len(compiled(dialogue=ASKED["dialogue"]).probabilities) == 2
    assert compiled.origin.lm["model"] == lm.spec.model and compiled.origin.report["trials"]


def test_a_model_that_fits_no_family_is_refused_at_load():
    transformers.BertConfig(architectures=["BertForMaskedLM"]).save_pretrained("encoder")
    with pytest.raises(ModelError, match="such as flan-t5-base"):
        rexgot.load_lm("encoder")


def test_a_folder_copy_gives_the_probabilities_of_its_preset(flan):
    shutil.copytree(Path(hf_hub_download("google/flan-t5-small", "model.safetensors")).parent, "copy")

    def probabilities(lm):
        with dspy.context(lm=lm):
            return rexgot.ReXGoT()(**ASKED, options=TAGS).probabilities

    stock = rexgot.load_lm("copy", adapter=False)
    assert probabilities(rexgot.load_lm("copy")) == pytest.approx(probabilities(flan), abs=1e-6) != probabilities(stock)


def test_rollouts_and_n_are_separate_samples_and_stop_ends_a_reply(flan):
    tell = dspy.Predict("topic -> story")

    def story(**settings):
        with dspy.context(lm=flan.copy(max_tokens=12, **settings)):
            return tell(topic="the sea").story

    assert len({story(temperature=1.0, rollout_id=number) for number in range(3)}) == 3
    assert story(temperature=1.0, top_p=1e-6) == (greedy := story())
    assert story(stop=[greedy.split()[-1]]) != greedy
    with dspy.context(lm=flan):
        assert (
            len(set(tell(topic="the sea", config={"n": 3, "temperature": 1.0, "max_tokens": 12}).completions.story))
            == 3
        )
