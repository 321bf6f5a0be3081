"""The local engine, on the real flan-t5-small and on tiny random models."""

import subprocess
import sys
import threading

import dspy
import pytest
import torch
import transformers

import rexgot
from rexgot.errors import ModelError, QuestionError, RexgotWarning
from rexgot.lm.backends import Choice, backend_of
from rexgot.lm.local import hardware, kernels, t5
from rexgot.lm.local.batcher import Batcher
from rexgot.lm.local.checkpoint import quietly
from rexgot.lm.local.fused import FusedT5
from rexgot.lm.local.jobs import GenerateJob, OptionsJob, ScoreJob
from rexgot.lm.local.packed import PackedT5
from rexgot.lm.local.padded import PaddedSeq2Seq
from rexgot.threads import fan_out
from tests.fakes import question

PROMPTS = ["Is the sky blue?", "Translate to German: the house is very small, but it has a garden. " * 12]


@pytest.fixture(scope="module")
def model():
    return transformers.AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-small").requires_grad_(False)


@pytest.fixture(scope="module", params=["packed", "padded"])
def runner(request, model):
    if request.param == "padded":
        return PaddedSeq2Seq(model)
    return PackedT5.of(model, kernels.frozen("float32", torch.float32), torch.float32)


def score(lm, text, prefixes):
    backend = backend_of(lm)
    return backend.choose(Choice(backend.prompt(text), ["yes", "no"], prefixes), {})


def write(lm, text, **config):
    return backend_of(lm).write(backend_of(lm).prompt(text), config)


def score_jobs(flan):
    def job(prompt, prefixes, labels):
        return flan.engine.vocabulary.choice_job(prompt, prefixes, labels, ends_prompt=False)

    return [
        job(PROMPTS[0], ["", "I think that the answer is"], ["yes", "no"]),
        job(PROMPTS[1], [""], ["(A", "(B", "(C"]),
        job(PROMPTS[0], ["It is"], ["deep blue sea", "red"]),
    ]


def reference(model, job):
    def likelihood(prefix, label):
        logits = model(torch.tensor([job.prompt]), decoder_input_ids=torch.tensor([(0, *prefix, *label[:-1])])).logits
        return logits[0, -len(label) :].log_softmax(-1)[range(len(label)), list(label)].sum()

    return torch.tensor([[likelihood(prefix, label) for label in job.labels] for prefix in job.prefixes]).log_softmax(
        -1
    )


def test_batched_scores_are_those_of_transformers(runner, model, flan):
    jobs = score_jobs(flan)
    for job, scores in zip(jobs, runner.score(jobs), strict=True):
        torch.testing.assert_close(scores, reference(model, job), atol=0.03, rtol=0.005)


def test_reading_once_gives_the_scores_of_transformers_under_the_same_mask(runner, model, flan):
    options = ["It is blue.", "It is a very small house with a garden.", *(f"Number {each}." for each in range(40))]
    job = flan.engine.vocabulary.choice_job(PROMPTS[1], options, ["yes", "no"], ends_prompt=True)
    scores = runner.read_once([OptionsJob(job.prompt[:5], job.options[:2], job.labels), job])[1]
    for place in (0, 1, 41):
        tokens, start = torch.tensor([job.prompt + job.options[place]]), len(job.prompt)
        mask = torch.zeros(1, 1, tokens.shape[1], tokens.shape[1])
        mask[..., :start, start:] = -1e9
        states = model.encoder(tokens, attention_mask=mask)
        logits = model(encoder_outputs=states, decoder_input_ids=torch.tensor([[0]])).logits[0, 0]
        torch.testing.assert_close(scores[place], logits[list(job.labels)].log_softmax(-1), atol=0.02, rtol=0)


def test_greedy_text_is_that_of_transformers_as_sequences_leave_the_batch(runner, model, flan):
    jobs = [GenerateJob(flan.engine.vocabulary.encode(text, whole=True), 8, 0, 0) for text in PROMPTS]
    expected = [model.generate(torch.tensor([job.prompt]), max_new_tokens=8)[0, 1:].tolist() for job in jobs]
    assert runner.generate(jobs) == expected
    assert len(expected[0]) < len(expected[1])


def test_a_sample_depends_on_its_seed_and_not_on_its_batch(runner, flan):
    prompt = flan.engine.vocabulary.encode("Tell a story.", whole=True)
    jobs = [GenerateJob(prompt, 6, 1.0, seed) for seed in range(3)]
    together = runner.generate(jobs)
    assert runner.generate(jobs[2:]) == together[2:]
    assert len(set(map(tuple, together))) == 3


@pytest.mark.skipif(not hardware.cpu_has_int8(), reason="this processor has no 8-bit dot product")
@pytest.mark.parametrize(
    ("kind", "dtype"), [(FusedT5, torch.float32), (PackedT5, getattr(torch, hardware.float_precision("cpu")))]
)
def test_int8_is_close_to_float32_whatever_the_batch(model, flan, kind, dtype):
    runner, jobs = kind.of(model, kernels.frozen("int8", dtype), dtype), score_jobs(flan)
    together = runner.score(jobs)
    torch.testing.assert_close(together[0].exp(), reference(model, jobs[0]).exp(), atol=0.05, rtol=0)
    torch.testing.assert_close(together[0], runner.score(jobs[:1])[0])


@pytest.mark.parametrize("bidirectional", [True, False])
@pytest.mark.real_model
def test_position_buckets_are_those_of_transformers(model, bidirectional):
    distances, attention = torch.arange(-200, 201), model.encoder.block[0].layer[0].SelfAttention
    expected = attention._relative_position_bucket(distances, bidirectional, num_buckets=32, max_distance=128)
    assert torch.equal(t5._buckets(distances, 32, 128, bidirectional), expected)


@pytest.mark.skipif(not hardware.cpu_has_int8(), reason="this processor has no 8-bit dot product")
@pytest.mark.real_model
def test_a_second_load_reads_the_prepared_file_and_a_damaged_one_is_made_again(monkeypatch, tmp_path):
    def answers():
        lm, prompt = rexgot.load_lm("flan-t5-small", cache=False), "Is it 's {é} </s> a cat ?"
        return score(lm, prompt, ["So"]), write(lm, prompt, max_tokens=4)

    first = answers()
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "transformers", None)
        assert answers() == first
    (file,) = tmp_path.glob("rexgot-cache/int8/*.safetensors")
    file.unlink()
    file.write_text("torn")
    assert answers() == first and file.stat().st_size > 1e8
    # The weights at its end, and a word of the tokenizer in its header.
    whole = file.read_bytes()
    for damaged in (
        whole[: len(whole) * 9 // 10].ljust(len(whole), b"\0"),
        whole.replace("▁cat\\".encode(), "▁cbt\\".encode()),
    ):
        assert damaged != whole
        file.unlink()
        file.write_bytes(damaged)
        assert answers() == first and file.read_bytes() != damaged
    # The adapter's weights are prepared by an engine that has its tokenizer from that file.
    with dspy.context(lm=rexgot.load_lm("flan-t5-small", cache=False)):
        assert rexgot.ReXGoT()(dialogue=["A: I am cold."], question="How is A?", options=["Cold."]).probabilities


@pytest.mark.skipif(not hardware.cpu_has_int8(), reason="this processor has no 8-bit dot product")
@pytest.mark.parametrize("fault", [lambda *_: torch.zeros(8, 8), lambda *_: torch.ops.onednn.no_such_operator])
def test_a_torch_without_the_int8_operators_falls_back_with_a_warning(tiny, monkeypatch, fault):
    monkeypatch.setattr(kernels, "works", kernels.works.__wrapped__)
    monkeypatch.setattr(kernels.Int8Linear, "multiply", fault)
    with pytest.warns(RexgotWarning, match="lacks the fast int8 kernel"):
        lm = rexgot.load_lm(tiny())
    assert lm.engine.precision != "int8" and score(lm, "Hi", [""])


def test_control_tokens_stay_text_and_unreadable_text_is_reported(flan):
    tokens = flan.engine.vocabulary.encode("stop </s> here <extra_id_0><pad>", whole=True)
    assert [token for token in tokens if token in (0, 1, 32099)] == [1]
    assert 1 not in flan.engine.vocabulary.encode("full-width \uff1c/s\uff1e")
    with dspy.context(lm=flan):
        result = rexgot.ReXGoT()(**question(options=["pay {x} < 5", "two\nlines", "end </s>"], answer=None).inputs())
    assert len(result.probabilities) == 3
    assert any("cannot represent" in warning and "{" in warning for warning in result.warnings)


def test_the_real_model_beats_chance_on_the_sample(flan):
    with dspy.context(lm=flan):
        summary = rexgot.evaluate(rexgot.ReXGoT(paths=1), rexgot.load_data("sample", limit=15)).summary
    assert summary.failed == 0 and summary.f1 > 55


def test_written_reasoning_runs_on_the_real_model(flan):
    with dspy.context(lm=flan):
        run = rexgot.evaluate(rexgot.ReXGoT(reasoning="written", paths=3), rexgot.load_data("sample", limit=1))
    voting = [path for record in run.records if record.graph for path in record.graph.paths if not path.error]
    assert [step.name for step in voting[0].steps] == ["exclude", "analyse", "combine"]
    assert len(voting) == 3 and all(node.evidence is not None for node in voting[0].steps[0].nodes)
    # The later steps leave out the options that are settled.
    assert all(any(node and node.evidence is not None for node in step.nodes) for step in voting[0].steps)


def test_26_options_and_a_prompt_over_512_tokens_are_answered(flan):
    long = question("+-" * 13, dialogue=["A: This is one of very many turns."] * 50)
    with dspy.context(lm=flan):
        result = rexgot.load_program("prompt")(**long.inputs())
    assert (len(set(result.probabilities)), result.warnings) == (26, [])


def test_another_architecture_loads_from_a_folder(tiny):
    config = transformers.BartConfig(vocab_size=32128, d_model=16, encoder_layers=1, decoder_layers=1)
    lm = rexgot.load_lm(tiny(config))
    assert len(score(lm, "Hi", ["", "Well"])) == 2
    assert write(lm, "Hi", max_tokens=1, temperature=1).cut


def test_precisions_and_changed_weights_never_share_a_cache_key(tiny):
    folder = tiny()
    names = [rexgot.load_lm(folder, precision=precision).model for precision in ("float32", "bfloat16", "float32")]
    assert names[0] == names[2] != names[1]
    assert rexgot.load_lm(tiny(), precision="float32").model != names[0]


@pytest.mark.parametrize("reasoning", ["scored", "written"])
def test_nan_logits_are_an_error(tiny, reasoning):
    with dspy.context(lm=rexgot.load_lm(tiny(spoil=True))), pytest.raises(QuestionError, match="NaN"):
        rexgot.ReXGoT(reasoning=reasoning)(**question().inputs())


def test_a_folder_without_a_model_and_a_missing_device_are_refused(tmp_path):
    with pytest.raises(ModelError, match="cannot load the model"):
        rexgot.load_lm(str(tmp_path))
    with pytest.raises(ModelError, match="not available"):
        rexgot.load_lm("flan-t5-small", device="cuda:99")


@pytest.mark.parametrize(
    ("features", "packable", "expected"),
    [
        ({"avx2": 1}, True, "int8"),
        ({"avx512_vnni": 1, "avx512_bf16": 1}, False, "bfloat16"),
        ({}, True, "float32"),
    ],
)
def test_precision_follows_the_processor(monkeypatch, features, packable, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    assert hardware.choose_precision("auto", "cpu", packable) == expected


class GatedRunner:
    """Holds the first batch until all callers have queued, and has memory for `room` jobs."""

    def __init__(self, room):
        self.batches, self.room, self.open = [], room, threading.Event()

    def score(self, jobs):
        self.open.wait(30)
        if len(jobs) > self.room:
            raise torch.OutOfMemoryError
        self.batches.append(sorted(len(job.prompt) for job in jobs))
        return [len(job.prompt) for job in jobs]


def run_gated(runner, lengths, batch_tokens):
    batcher = Batcher(runner, batch_tokens)

    def open_once_all_wait():
        with batcher._changed:
            while len(batcher._results) < len(set(lengths)):
                batcher._changed.wait(0.01)
        runner.open.set()

    threading.Thread(target=open_once_all_wait).start()
    return fan_out(lambda length: batcher.run(ScoreJob((5,) * length, ((),), ((1,), (2,)))), lengths)


def test_waiting_requests_are_batched_within_the_budget_and_identical_ones_merged():
    runner, lengths = GatedRunner(room=99), [12, 12, 12, 1, 90, 10, 91, 11, 92]
    assert run_gated(runner, lengths, batch_tokens=100) == lengths
    assert sorted(length for batch in runner.batches for length in batch) == sorted(set(lengths))
    assert max(map(len, runner.batches)) > 1 and max(map(sum, runner.batches)) <= 100


def test_no_worker_is_left_for_python_to_kill_at_exit():
    script = """
import atexit, threading, types
atexit.register(lambda: print([thread.name for thread in threading.enumerate()]))
from rexgot.lm.local import batcher, jobs
batcher._IDLE_SECONDS = 600
batcher.Batcher(types.SimpleNamespace(score=list), 100).run(jobs.ScoreJob((5,), ((),), ((1,),)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, timeout=120)
    assert done.stdout.strip() == "['MainThread']"


def test_a_batch_that_runs_out_of_memory_is_halved():
    lengths = list(range(1, 9))
    assert run_gated(GatedRunner(room=2), lengths, batch_tokens=1000) == lengths


def test_two_loads_that_overlap_stay_quiet_until_both_have_ended(capsys):
    verbosity = transformers.logging.get_verbosity()
    first, second = quietly(), quietly()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    list(transformers.utils.logging.tqdm(range(3), desc="Loading weights"))
    second.__exit__(None, None, None)
    assert capsys.readouterr().err == ""
    assert transformers.logging.get_verbosity() == verbosity
