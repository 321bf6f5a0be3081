"""The GPU path, through the product's own code, on simulated GPUs."""

import importlib
import random
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import accelerate
import dspy
import peft
import psutil
import pytest
import torch
import transformers
from safetensors.torch import load_file

import rexgot
from rexgot.errors import ModelError
from rexgot.lm.local import hardware
from rexgot.lm.local.checkpoint import Checkpoint
from rexgot.lm.local.jobs import GenerateJob, OptionsJob, ScoreJob
from rexgot.lm.local.padded import PaddedSeq2Seq
from rexgot.optimize import learning
from rexgot.optimize.finetuning import finetune, memory
from tests.conftest import ROOT
from tests.fakes import question, questions
from tests.simulated_gpus import simulated_gpus

GB = 10**9
BASE = transformers.T5Config(d_model=768, num_layers=12)
LAYERS = 2


@pytest.fixture(scope="module")
def benchmark():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        return importlib.import_module("gpu")


@pytest.fixture(scope="module")
def folder(benchmark, tmp_path_factory):
    """A tiny random Flan-T5, with a tokenizer."""
    return benchmark.save_random_model("tiny", "cpu", tmp_path_factory.mktemp("t5"), torch.float32)


@pytest.fixture(scope="module")
def adapter(folder, tmp_path_factory):
    torch.manual_seed(0)
    config = peft.LoraConfig(target_modules=["q", "wo"], init_lora_weights=False)
    place = tmp_path_factory.mktemp("adapter")
    peft.get_peft_model(checkpoint_of(folder).load_model(torch.float32, "cpu"), config).save_pretrained(place)
    return str(place)


def checkpoint_of(folder):
    return Checkpoint(folder, "", folder)


def options_jobs(count, most_options=6):
    rng = random.Random(0)

    def text(least, most):
        return tuple(rng.choices(range(3, 100), k=rng.randint(least, most)))

    def options():
        return tuple(text(5, 25) for _ in range(rng.randint(1, most_options)))

    return [OptionsJob(text(20, 200), options(), (3, 4 + number % 2)) for number in range(count)]


@torch.inference_mode()
def results_of(model):
    """What each kind of job gives."""
    runner, jobs = PaddedSeq2Seq(model), options_jobs(4, most_options=24)
    scores = runner.read_once(jobs) + runner.score([ScoreJob(job.prompt, ((), (9,)), ((3,), (4, 5))) for job in jobs])
    replies = runner.generate([GenerateJob(job.prompt, 2 + at, 0, 0) for at, job in enumerate(jobs[:2])])
    return torch.cat([*scores, torch.tensor(replies[0] + replies[1][:2]).view(2, 2)])


def probabilities(program, lm):
    with dspy.context(lm=lm):
        return program(**question().inputs()).probabilities


def test_the_simulation_keeps_cudas_rules():
    with simulated_gpus(1000, 1000) as gpus:
        on_first = torch.ones(200, device="cuda")
        for elsewhere in (torch.ones(200), torch.ones(200).to("cuda:1")):
            with pytest.raises(RuntimeError, match="same device"):
                on_first + elsewhere
        with pytest.raises(torch.OutOfMemoryError):
            on_first * 2
        del on_first
        assert (gpus[0].allocated, torch.cuda.mem_get_info(0)[0]) == (0, 200)


def test_batches_and_questions_in_flight_are_sized_from_the_device(folder):
    with simulated_gpus(80 * GB, 2 * GB):
        assert hardware.batch_tokens("cuda:0", BASE) == 32_768 > hardware.batch_tokens("cuda:1", BASE) > 1024
        assert hardware.batch_tokens("cuda:0", BASE, True) > 8192 > hardware.batch_tokens("cuda:1", BASE, True)
        assert rexgot.load_lm(folder).engine.questions_at_once() == 256


def test_the_precision_is_that_of_the_chosen_gpu():
    with simulated_gpus(GB, GB) as gpus:
        gpus[1].capability = (8, 0)
        assert [hardware.float_precision(each) for each in ("cuda", "cuda:1")] == ["float32", "bfloat16"]


def test_memory_that_torch_has_cached_counts_as_free(folder):
    size = 4 * checkpoint_of(folder).count_parameters()
    with simulated_gpus(2 * size) as gpus:
        torch.empty(2 * size, dtype=torch.uint8, device="cuda")
        assert torch.cuda.mem_get_info(0)[0] == 0
        trained = checkpoint_of(folder).load_model(torch.float32, "cuda")
        with pytest.raises(ModelError, match="the GPU has room for"):
            checkpoint_of(folder).load_model(torch.float32, "cuda")
        trained.cycle = [trained]
        del trained
        assert checkpoint_of(folder).load_model(torch.float32, "cuda").device.type == "cuda"
        assert gpus[0].reserved == 2 * size


@pytest.mark.parametrize("count", [1, 3])
def test_a_merged_model_computes_the_same_on_the_cpu_on_one_gpu_and_spread_over_several(folder, adapter, count):
    checkpoint = checkpoint_of(folder)
    unmerged = peft.PeftModel.from_pretrained(checkpoint.load_model(torch.float32, "cpu"), adapter).eval()
    expected = results_of(unmerged.get_base_model())
    assert not torch.allclose(expected, results_of(checkpoint.load_model(torch.float32, "cpu")), atol=1e-3)
    with simulated_gpus(*[GB] * count) as gpus:
        if count > 1:
            gpus.pretend_free(3 * checkpoint.count_parameters())
        model = checkpoint.load_tuned(adapter, torch.float32, "cuda")
        devices = {weight.device for weight in model.parameters()}
        assert len(devices) >= min(count, 2) and {device.type for device in devices} == {"cuda"}
        torch.testing.assert_close(results_of(model), expected, atol=1e-4, rtol=0)
    assert not any(call.may_use_cudnn for call in gpus.attention_calls) and torch.backends.cuda.cudnn_sdp_enabled()


def test_gradients_on_a_gpu_are_those_on_the_cpu(folder):
    def gradient(device):
        model = checkpoint_of(folder).load_model(torch.float32, device)
        scores = PaddedSeq2Seq(model).read_once(options_jobs(3, most_options=20))
        weight = model.encoder.block[0].layer[0].SelfAttention.k.weight
        return torch.autograd.grad(torch.cat(scores)[:, 0].sum(), [weight])[0].cpu()

    with simulated_gpus(GB):
        torch.testing.assert_close(gradient("cuda"), gradient("cpu"), atol=1e-4, rtol=1e-3)


def test_attention_takes_a_few_calls_a_layer_in_few_shapes(folder):
    with simulated_gpus(4 * GB) as gpus, torch.inference_mode():
        PaddedSeq2Seq(checkpoint_of(folder).load_model(torch.float32, "cuda")).read_once(options_jobs(128, 5))
    assert 0 < len(gpus.attention_calls) <= 4 * 2 * LAYERS
    assert len(set(gpus.attention_calls)) <= 8


def test_merging_needs_no_main_memory_for_one_gpu_and_is_otherwise_checked(folder, adapter, monkeypatch):
    checkpoint = checkpoint_of(folder)
    exact = checkpoint.load_tuned(adapter, torch.float32, "cpu").state_dict()
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1000))
    with simulated_gpus(GB, GB) as gpus:
        for name, weight in checkpoint.load_tuned(adapter, torch.bfloat16, "cuda").state_dict().items():
            assert weight.is_cuda and torch.equal(weight.cpu(), exact[name].bfloat16())
        gpus.pretend_free(4 * checkpoint.count_parameters())
        for device in ("cuda", "cpu"):
            with pytest.raises(ModelError, match=r"merging an adapter into .* of main memory"):
                checkpoint.load_tuned(adapter, torch.float32, device)


def test_an_adapter_for_the_cpu_touches_no_gpu(folder, adapter):
    with simulated_gpus(GB) as gpus:
        assert checkpoint_of(folder).load_tuned(adapter, torch.float32, "cpu").device.type == "cpu"
    assert not gpus[0].used


@pytest.mark.parametrize("full", [False, True])
def test_fine_tuning_keeps_to_the_chosen_gpu_and_its_result_runs_on_the_cpu(folder, full):
    with simulated_gpus(GB, 4 * GB) as gpus:
        lm = rexgot.load_lm(folder, device="cuda:1")
        with dspy.context(lm=lm):
            tuned = rexgot.finetune(rexgot.ReXGoT(), questions(4), "tuned", epochs=1, full=full)
        on_gpu = probabilities(tuned, lm)
    assert gpus[1].reserved and not gpus[0].used
    on_cpu = rexgot.load_lm(folder, precision="float32")
    assert on_gpu == pytest.approx(probabilities(tuned, on_cpu), abs=0.01)


def test_shots_teach_the_same_weights_on_the_cpu_and_on_the_chosen_gpu(folder, monkeypatch):
    monkeypatch.setattr(learning, "_ERRORS", 1e9)

    def taught(device):
        lm = rexgot.load_lm(folder, device=device, precision="float32", cache=False)
        with dspy.context(lm=lm):
            program = rexgot.few_shot(rexgot.ReXGoT(), questions(8, patterns=("+-", "-+")), 4)
        found = probabilities(program, lm)
        weights = load_file(Path(program.lesson.weights.folder, "adapter_model.safetensors"))
        return found, torch.cat([each.flatten() for name, each in sorted(weights.items()) if "lora_B" in name])

    with simulated_gpus(GB, 4 * GB) as gpus:
        found, on_gpu = taught("cuda:1")
        expected, on_cpu = taught("cpu")
    assert gpus[1].reserved and not gpus[0].used
    assert torch.cosine_similarity(on_gpu, on_cpu, dim=0) > 0.99 and found == pytest.approx(expected, abs=0.01)


def test_an_entailment_model_gives_the_same_scores_on_a_gpu(benchmark):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.BertConfig(**sizes, initializer_range=0.5, id2label={0: "entailment", 1: "not_entailment"})
    transformers.BertForSequenceClassification(config).save_pretrained("judge")
    benchmark.sample_tokenizer().save_pretrained("judge")
    expected = probabilities(rexgot.ReXGoT(), rexgot.load_lm("judge", precision="float32"))
    with simulated_gpus(GB) as gpus:
        assert probabilities(rexgot.ReXGoT(), rexgot.load_lm("judge")) == pytest.approx(expected, abs=1e-4)
    assert gpus[0].reserved


def test_each_process_of_accelerate_keeps_to_its_own_gpu(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    with simulated_gpus(GB, GB):
        assert [hardware.choose_device(each) for each in ("auto", "cuda", "cpu")] == ["cuda:1", "cuda:1", "cpu"]


def test_a_gpu_that_fills_up_in_training_is_one_line(folder):
    with simulated_gpus(5 * checkpoint_of(folder).count_parameters()) as gpus:
        gpus.pretend_free(80 * GB)
        with dspy.context(lm=rexgot.load_lm(folder)), pytest.raises(ModelError, match="training ran out of memory"):
            rexgot.finetune(rexgot.load_program("prompt"), questions(4), "tuned")


class SlowGroup(accelerate.Accelerator):
    """Processes of which one takes half a day to reach each barrier, as when it asks a teacher."""

    def wait_for_everyone(self):
        settings = self.init_handler or accelerate.InitProcessGroupKwargs()
        if settings.timeout < timedelta(hours=12):
            raise TimeoutError("the other processes stopped waiting")


def test_training_finishes_although_one_process_keeps_the_others_waiting_for_hours(tiny, monkeypatch):
    monkeypatch.setattr(finetune, "Accelerator", SlowGroup)
    with dspy.context(lm=rexgot.load_lm(tiny())):
        tuned = rexgot.finetune(rexgot.load_program("prompt"), questions(4), "tuned", epochs=1)
    assert tuned.origin.method == "finetune"


def test_full_training_is_refused_below_28_bytes_a_parameter():
    with simulated_gpus(80 * GB):
        memory.check_memory("model", 2 * GB, True, "bfloat16", "cuda:0")
        with pytest.raises(ModelError, match="leave out --full"):
            memory.check_memory("model", 2.85 * GB, True, "bfloat16", "cuda:0")


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory")])
def test_running_out_of_memory_in_the_optimizers_step_is_one_line(tiny, monkeypatch, error):
    def step(self):
        raise error

    monkeypatch.setattr(torch.optim.AdamW, "step", step)
    with dspy.context(lm=rexgot.load_lm(tiny())), pytest.raises(ModelError, match="ran out of memory"):
        rexgot.finetune(rexgot.load_program("prompt"), questions(4), "tuned")


def test_the_gpu_check_passes_in_bfloat16(benchmark, tmp_path):
    with simulated_gpus(8 * GB, bfloat16=True):
        checks = benchmark.check("tiny", "cuda", tmp_path, questions=2, repeats=1)
    assert checks == dict.fromkeys(checks, True)


def test_the_gpu_check_fails_on_wrong_scores(benchmark, folder):
    jobs = benchmark.requests(1, words=100)
    expected = benchmark.stock_scores(checkpoint_of(folder).load_model(torch.float32, "cpu"), jobs)
    found = benchmark.our_scores(rexgot.load_lm(folder, precision="float32").engine.load(), jobs)
    assert benchmark.close(found, expected)
    assert not benchmark.close([each.flip(-1) for each in found], expected)
