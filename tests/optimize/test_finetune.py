"""Real training, of a tiny random T5."""

import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import dspy
import pytest
import torch
import transformers
from safetensors.torch import load_file

import rexgot
from rexgot.errors import InputError, ModelError
from rexgot.lm.local.tokens import Vocabulary
from rexgot.optimize.finetuning import finetune, memory, trainer
from rexgot.optimize.finetuning.examples import training_examples, varied
from rexgot.optimize.finetuning.losses import EncodedExample
from rexgot.optimize.finetuning.recipe import Recipe
from rexgot.optimize.finetuning.trainable import TrainableModel
from rexgot.optimize.split import split
from rexgot.programs.steps import ErrorAnalysis
from tests.fakes import question, questions, write_questions

ROWS = questions(12)


def train(base, out="tuned", program="rexgot", progress=None, **recipe):
    with dspy.context(lm=rexgot.load_lm(base, cache=False)):
        return rexgot.finetune(rexgot.load_program(program), ROWS, out, progress=progress, **recipe)


@pytest.mark.parametrize("reasoning", ["scored", "written"])
@pytest.mark.parametrize("name", ["rexgot", "prompt", "cot", "team", "ccid", "mcci"])
def test_the_examples_are_the_prompts_that_the_program_sends(engine, name, reasoning):
    program = rexgot.few_shot(rexgot.load_program(name, reasoning=reasoning, paths=1), questions(2, start=50), 1)
    program(**question().inputs())
    requests = list(engine.requests)
    (examples,) = training_examples(program, Recipe().steps_of(program), [question()])
    sent = [each.messages[-1].text for each in requests if bool(each.config.extensions) == bool(examples[0].labels)]
    assert (taught := {example.prompt for example in examples}) == set(sent[-len(taught) :])


def test_the_tuned_program_sends_the_prompts_that_it_was_taught(tiny, monkeypatch):
    base, taught, sent = tiny(), [], []
    encode, score_job = EncodedExample.of, Vocabulary.score_job
    monkeypatch.setattr(
        EncodedExample, "of", lambda example, words: taught.append(example.prompt) or encode(example, words)
    )
    tuned = train(base).with_settings(paths=1)
    monkeypatch.setattr(
        Vocabulary, "score_job", lambda self, prompt, *rest: sent.append(prompt) or score_job(self, prompt, *rest)
    )
    held_out = split(rexgot.load_data(ROWS), Recipe().held_out, 0)[0][0]
    with dspy.context(lm=rexgot.load_lm(base, cache=False)):
        tuned(**held_out.inputs())
    assert len(sent) == 2 + len(held_out.options) and set(sent) <= set(taught)


def test_a_step_with_a_prompt_per_option_weighs_as_much_as_the_others(engine):
    program = rexgot.ReXGoT(steps={"analyse": {"templates": ["entailed-near"]}})
    (examples,) = training_examples(program, ["exclude", "analyse"], [question("++--")])
    assert sorted(example.share for example in examples) == [0.25, 0.25, 0.25, 0.25, 1]


@pytest.mark.parametrize(("depth", "lowest"), [(0.01, 7), (0.5, 4), (1, 0)])
def test_depth_chooses_the_encoder_layers(flan, depth, lowest):
    names = TrainableModel(flan.engine, Recipe(depth=depth)).weights
    layers = {
        stack: {int(found[1]) for name in names if (found := re.search(rf"{stack}\.block\.(\d+)", name))}
        for stack in ("encoder", "decoder")
    }
    assert layers == {"encoder": set(range(lowest, 8)), "decoder": set(range(8))}


def test_an_examples_labels_follow_the_order_shown(engine):
    (examples,) = training_examples(rexgot.ReXGoT(), ["exclude", "combine"], [question("++-")])
    assert sorted(example.right for example in examples) == [[False, True, True], [True, True, False]]
    (examples,) = training_examples(rexgot.ReXGoT(reasoning="written"), ["combine"], [question("+-+")])
    assert examples[0].right == [True, False, True] and "(B) is unreasonable" in examples[0].prompt
    (examples,) = training_examples(rexgot.load_program("mcci", reasoning="written"), ["number"], [question("+-+")])
    assert examples[0].reply == "0, 2"


def test_shuffling_and_dropping_keep_the_labels_and_vary_the_count():
    rng = random.Random(0)
    drawn = [varied(question("++-+-"), 0.5, rng) for _ in range(100)]
    assert all(each.answer == [at for at, text in enumerate(each.options) if "apt" in text] for each in drawn)
    assert {(len(each.answer), len(each.options) - len(each.answer)) for each in drawn} == {
        (right, wrong) for right in (1, 2, 3) for wrong in (1, 2)
    }


def test_the_fast_kernels_give_the_gradients_of_peft_itself(flan):
    with dspy.context(lm=flan):
        (examples,) = training_examples(rexgot.ReXGoT(), ["exclude", "analyse"], rexgot.load_data("sample", limit=1))
    examples = [EncodedExample.of(example, flan.engine.vocabulary) for example in examples]
    plain = rexgot.load_lm("flan-t5-small", precision="float32").engine
    plain.packable = False

    def gradient(engine):
        parts = TrainableModel(engine, Recipe()).losses(examples, learn=True)
        return sum(torch.cat([each.flatten() for each in gradients]) for _, gradients in parts)

    expected, exact = gradient(plain), rexgot.load_lm("flan-t5-small", precision="float32").engine
    assert (gradient(exact) - expected).norm() < 0.01 * expected.norm()
    assert (gradient(flan.engine) - expected).norm() < 0.4 * expected.norm()


def test_flan_t5_is_the_same_after_a_full_save_and_load(flan):
    TrainableModel(flan.engine, Recipe(full=True)).save(Path("saved"))
    checkpoint, tokens = flan.engine.checkpoint, torch.tensor([[37, 5, 1]])
    models = checkpoint.load_model(torch.float32, "cpu"), checkpoint.load_tuned("saved", torch.float32, "cpu")
    torch.testing.assert_close(*(model(tokens, decoder_input_ids=tokens).logits for model in models))


@pytest.fixture
def trained(cli, tiny, monkeypatch):
    """Trains into `first`, and gives the command and its record."""
    monkeypatch.setattr(finetune, "_FEWEST_FOR_A_RULE", 1)
    rows = write_questions(Path("rows.jsonl"), ROWS)
    command = ["finetune", rows, "--lm", tiny(), "--out", "first", "--epochs", 2, "--learning-rate", 0.003, "--json"]
    return command, json.loads(cli(*command).out)


def test_the_loss_falls_and_the_folder_says_what_it_was_trained_on(trained):
    _, record = trained
    first, *_, last = record["history"]["checks"]
    assert last["training_loss"] < 0.8 * first["training_loss"] and last["held_out_loss"] < first["held_out_loss"]
    assert record["setup"]["data hash"] in Path("first/README.md").read_text()
    assert {path.suffix for path in Path("first").glob("[!.]*")} == {".json", ".md", ".safetensors"}


def test_a_moved_folder_gives_the_same_answers_in_a_new_process(cli, trained):
    here = cli("predict", "rows.jsonl", "--program", "first", "--no-cache").out
    assert here != cli("predict", "rows.jsonl", "--lm", "tiny").out
    shutil.move("first", "moved")
    arguments = [sys.executable, "-m", "rexgot", "predict", "rows.jsonl", "--program", "moved"]
    there = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
    for ours, theirs in zip(*(map(json.loads, text.splitlines()) for text in (here, there)), strict=True):
        assert ours["answer"] == theirs["answer"]
        assert ours["probabilities"] == pytest.approx(theirs["probabilities"], abs=0.01)


def test_a_finished_training_only_refits_its_rule(cli, trained):
    command, record = trained
    assert "fine-tuned, learned answer count" in cli("eval", "rows.jsonl", "--program", "first").out
    refitted = json.loads(cli(*command, "--no-count-prior").out)
    assert (refitted["history"], refitted["count_prior"]) == (record["history"], False)
    assert rexgot.load_program("first").settings.rule.count_prior is None


def test_a_grid_runs_a_folder_on_its_own_base_model(cli, trained):
    Path("grid.toml").write_text('programs = ["first"]\ndata = ["rows.jsonl"]')
    assert json.loads(cli("compare", "grid.toml", "--out", "grid", "--json").out)["rows"][0]["lm"].endswith("tiny")


def test_an_interrupted_training_resumes_to_the_same_weights(tiny, monkeypatch):
    monkeypatch.setattr(trainer, "SAVE_SECONDS", 0)
    base, updates = tiny(), []

    def interrupt(done, total, label):
        if done == 3:
            raise KeyboardInterrupt

    train(base, "unbroken", batch=2)
    with pytest.raises(KeyboardInterrupt):
        train(base, progress=interrupt, batch=2)
    with pytest.raises(InputError, match="another batch"):
        train(base, batch=3)
    train(base, progress=lambda done, total, label: updates.append(done), batch=2)
    assert updates[0] == 4
    torch.testing.assert_close(*(load_file(f"{name}/adapter_model.safetensors") for name in ("unbroken", "tuned")))


def test_a_folder_that_names_no_depth_or_templates_resumes_with_its_own(tiny, monkeypatch):
    monkeypatch.setattr(trainer, "SAVE_SECONDS", 0)
    base = tiny(transformers.T5Config(d_model=16, d_ff=16, d_kv=8, num_heads=2, num_layers=2, decoder_start_token_id=0))

    def interrupt(done, total, label):
        raise KeyboardInterrupt

    with monkeypatch.context() as earlier, pytest.raises(KeyboardInterrupt):
        earlier.setattr(ErrorAnalysis, "templates", ErrorAnalysis.templates.model_copy(update={"taught": "plausible"}))
        train(base, progress=interrupt, depth=1)
    record = json.loads(Path("tuned/training.json").read_text())
    del record["setup"]["depth"], record["setup"]["templates"]
    record["format_version"] = 1
    record["setup"]["prompts hash"] = "88da9d78322e70d7"
    Path("tuned/training.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="another depth"):
        train(base, depth=0.5)
    assert train(base).settings.steps["analyse"].templates == ["plausible"]
    assert any("encoder.block.0" in name for name in load_file("tuned/adapter_model.safetensors"))


def test_frozen_steps_and_explanations_run_on_the_base_weights(tiny):
    base = tiny()
    tuned = train(base, steps=["combine"], learning_rate=0.01).with_settings(paths=1, rule=None, select=4)
    with dspy.context(lm=rexgot.load_lm(base)):
        before, after = (
            each(**question().inputs(), explain=True).graph for each in (rexgot.ReXGoT(paths=1, select=4), tuned)
        )
    read = [[[node.evidence for node in step.nodes] for step in graph.paths[0].steps] for graph in (before, after)]
    assert read[0][:2] == read[1][:2] and read[0][2] != read[1][2]
    assert before.support == after.support and all(before.support)


@pytest.mark.parametrize(
    ("program", "full", "bart"), [("ccid", False, False), ("team", True, False), ("mcci", False, True)]
)
def test_baselines_full_training_and_other_architectures(tiny, program, full, bart):
    config = transformers.BartConfig(vocab_size=32128, d_model=16, encoder_layers=1, decoder_layers=1)
    train(tiny(config if bart else None), program=program, full=full, epochs=2, learning_rate=0.005)
    first, *_, last = json.loads(Path("tuned/training.json").read_text())["history"]["checks"]
    assert last["held_out_loss"] < first["held_out_loss"]
    assert Path("tuned/model.safetensors").exists() == Path("tuned/tokenizer.json").exists() == full
    assert rexgot.load_program("tuned").settings.rule.count_prior is None, "one held-out row teaches no answer count"


def test_another_model_or_damaged_weights_are_refused(cli, tiny):
    train(tiny())
    assert cli("ask", "--program", "tuned", "--lm", "flan-t5-small").is_one_line_error("holds weights for")
    Path("tuned/adapter_model.safetensors").write_text("torn")
    assert cli("ask", "--program", "tuned").is_one_line_error("damaged")


@pytest.mark.parametrize(("free", "full", "fix"), [(1.5e9, True, "leave out --full"), (1e8, False, "not even")])
def test_a_model_too_large_for_memory_is_refused_up_front(monkeypatch, free, full, fix):
    monkeypatch.setattr(memory, "free_bytes", lambda device: free)
    with pytest.raises(ModelError, match=fix):
        train("flan-t5-small", full=full)
    with pytest.raises(ModelError, match="flan-t5-base with LoRA would fit"):
        monkeypatch.setattr(memory, "free_bytes", lambda device: 6e9)
        memory.check_memory("flan-t5-xl", 2_850_000_000, False, "int8", "cpu")


def test_a_folder_with_other_files_is_left_alone(tiny):
    Path("tuned").mkdir()
    Path("tuned/README.md").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        train(tiny())
    assert Path("tuned/README.md").read_text() == "mine"
