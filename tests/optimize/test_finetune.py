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
from rexgot.errors import InputError, ModelError, RexgotWarning
from rexgot.lm.backends import backend_of
from rexgot.lm.local.tokens import Vocabulary
from rexgot.optimize.finetuning import finetune, memory, trainer
from rexgot.optimize.finetuning.batches import Batches
from rexgot.optimize.finetuning.examples import training_examples, varied
from rexgot.optimize.finetuning.losses import EncodedExample
from rexgot.optimize.finetuning.recipe import Recipe, trainable_steps
from rexgot.optimize.finetuning.trainable import TrainableModel
from rexgot.optimize.split import split
from rexgot.programs.asking.profile import shipped
from tests.fakes import OPTION, question, questions, write_questions

ROWS = questions(12)
LETTER = re.compile(r"^\([A-Z]\) ", re.MULTILINE)


def train(base, out="tuned", program="rexgot", progress=None, **recipe):
    with dspy.context(lm=rexgot.load_lm(base, cache=False)):
        return rexgot.finetune(rexgot.load_program(program), ROWS, out, progress=progress, **{"epochs": 2} | recipe)


@pytest.mark.parametrize("reasoning", ["scored", "written"])
@pytest.mark.parametrize("name", ["rexgot", "prompt", "cot", "team", "ccid", "mcci"])
def test_the_examples_are_the_prompts_that_the_program_sends(engine, name, reasoning):
    program, asked = rexgot.load_program(name, reasoning=reasoning, paths=1, exclusion=0.0), question("+-+")
    program(**asked.inputs())
    # A step may list the options in another order.
    sent = {tuple(sorted(LETTER.sub("", prompt).splitlines())) for prompt in engine.prompts}
    for step in trainable_steps(program):
        (examples,) = training_examples(program, step, [asked])
        taught = {tuple(sorted(LETTER.sub("", example.prompt).splitlines())) for example in examples}
        # Step II is taught on every option that it may be asked about, and is asked about one.
        assert len(taught & sent) == (1 if step == "analyse" else len(taught)) > 0


def test_the_tuned_program_sends_the_prompts_that_it_was_taught(tiny, monkeypatch):
    base, jobs, choice_job = tiny(), [], Vocabulary.choice_job
    monkeypatch.setattr(Vocabulary, "choice_job", lambda *given: jobs.append(choice_job(*given)) or jobs[-1])
    tuned, held_out = train(base), split(rexgot.load_data(ROWS), 0.1, 0)[0][0]
    taught = jobs.copy()
    with dspy.context(lm=rexgot.load_lm(base, cache=False)):
        tuned(**held_out.inputs())
    assert taught.count(jobs[len(taught)]) == 2, "once to check the training, and once to fit the rule"


def test_every_step_is_taught_on_right_and_wrong_options_and_weighs_the_same(engine):
    for step in ("exclude", "analyse", "combine"):
        (examples,) = training_examples(rexgot.ReXGoT(), step, [question("+--")])
        assert sum(example.share for example in examples) == pytest.approx(1)
        assert sorted(right for example in examples for right in example.right) == [False, False, True]


def test_training_starts_from_the_shipped_adapter(flan):
    start = shipped().of(backend_of(flan).profile_keys).adapter_weights
    stored = load_file(Path(start.folder, "adapter_model.safetensors"))
    weights = TrainableModel(flan.engine, Recipe(), start).weights
    assert len(weights) == len(stored) and all(
        torch.equal(weight, stored[name.replace(".default", "")].float()) for name, weight in weights.items()
    )


def test_an_examples_labels_follow_the_order_shown(engine):
    (examples,) = training_examples(rexgot.ReXGoT(), "combine", [question("++-+-")])
    assert examples[0].right == [kind == "apt" for kind, _ in OPTION.findall(examples[0].prompt)]
    (examples,) = training_examples(rexgot.load_program("cot"), "think", [question("+-+")])
    assert examples[0].right == [True, False, True] and "These follow the greeting." in examples[0].parts[0]
    (examples,) = training_examples(rexgot.load_program("mcci", reasoning="written"), "number", [question("+-+")])
    assert examples[0].reply == "0, 2"


def test_shuffling_and_dropping_keep_the_labels_and_vary_the_count():
    rng = random.Random(0)
    drawn = [varied(question("++-+-"), 0.5, rng) for _ in range(100)]
    assert all(each.answer == [at for at, text in enumerate(each.options) if "apt" in text] for each in drawn)
    assert {(len(each.answer), len(each.options) - len(each.answer)) for each in drawn} == {
        (right, wrong) for right in (1, 2, 3) for wrong in (1, 2)
    }


def flat(gradients, weights):
    pairs = zip(gradients, weights, strict=True)
    return torch.cat([(torch.zeros_like(weight) if each is None else each).flatten() for each, weight in pairs])


def test_a_question_that_teaches_nothing_is_counted_once_whatever_the_epochs(engine, flan):
    long = question().model_copy(update={"question": "Why? " * 5000})
    program = rexgot.load_program("prompt")
    batches = Batches(program, [program.steps[0].name], flan.engine.vocabulary, False, {})
    with pytest.warns(RexgotWarning, match="did not train on 1 of the questions"):
        assert batches.for_training([*ROWS, long], Recipe(epochs=3))[1] == 1


def test_the_fast_kernels_give_the_gradients_of_peft_itself(flan):
    with dspy.context(lm=flan):
        asked = rexgot.load_data("sample", limit=1)
        found = [training_examples(rexgot.ReXGoT(), step, asked)[0] for step in ("exclude", "analyse")]
    examples = [EncodedExample.of(example, flan.engine.vocabulary) for own in found for example in own]
    plain = rexgot.load_lm("flan-t5-small", precision="float32").engine
    plain.packable = False

    def gradient(engine):
        parts = (trainable := TrainableModel(engine, Recipe())).losses(examples, learn=True)
        return sum(flat(gradients, trainable.weights.values()) for _, gradients in parts)

    expected, exact = gradient(plain), rexgot.load_lm("flan-t5-small", precision="float32").engine
    assert (gradient(exact) - expected).norm() < 0.01 * expected.norm()
    assert torch.cosine_similarity(gradient(flan.engine), expected, dim=0) > 0.95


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

    train(base, "unbroken")
    with pytest.raises(KeyboardInterrupt):
        train(base, progress=interrupt)
    with pytest.raises(InputError, match="another epochs"):
        train(base, epochs=3)
    train(base, progress=lambda done, total, label: updates.append(done))
    assert updates[0] == 4
    torch.testing.assert_close(*(load_file(f"{name}/adapter_model.safetensors") for name in ("unbroken", "tuned")))


def test_explanations_run_on_the_weights_that_decided(tiny):
    base = tiny()
    tuned = train(base, learning_rate=0.01).with_settings(rule=None, select=4)
    with dspy.context(lm=rexgot.load_lm(base)):
        before, after = (each(**question().inputs(), explain=True).graph for each in (rexgot.ReXGoT(select=4), tuned))
    assert before.scores != after.scores and before.support != after.support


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
@pytest.mark.real_model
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
        train(tiny(), overwrite=True)
    assert Path("tuned/README.md").read_text() == "mine"


def test_overwrite_replaces_a_training_only_once_the_new_one_is_finished(tiny):
    def interrupt(*_):
        raise KeyboardInterrupt

    base = tiny()
    old = train(base, epochs=1, full=True).settings.weights
    Path("tuned/notes.txt").write_text("mine")
    with pytest.raises(KeyboardInterrupt):
        train(base, epochs=1, overwrite=True, progress=interrupt)
    assert rexgot.load_program("tuned").settings.weights == old
    new = train(base, epochs=1, overwrite=True).settings.weights
    assert rexgot.load_program("tuned").settings.weights == new != old
    assert Path("tuned/notes.txt").exists() and not Path("tuned/model.safetensors").exists()
