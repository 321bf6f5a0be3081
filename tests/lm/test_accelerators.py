"""What the GPU path decides, against a simulated device."""

import importlib
from collections import Counter
from datetime import timedelta
from types import SimpleNamespace

import accelerate
import dspy
import pytest
import torch
import transformers

import rexgot
from rexgot.errors import ModelError
from rexgot.lm.local import hardware
from rexgot.optimize.finetuning import finetune, memory
from tests.conftest import ROOT
from tests.fakes import questions

GB = 10**9
BASE = transformers.T5Config(d_model=768, num_layers=12)


@pytest.fixture
def two_gpus(monkeypatch):
    free = {"cuda": 80 * GB, "cuda:0": 80 * GB, "cuda:1": 2 * GB}
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free[device], 80 * GB))


def test_batches_and_questions_in_flight_are_sized_from_the_device(tiny, two_gpus):
    assert hardware.batch_tokens("cuda:0", BASE) == 32_768 > hardware.batch_tokens("cuda:1", BASE) > 1024
    assert hardware.batch_tokens("cuda:0", BASE, training=True) > 8192 > hardware.batch_tokens("cuda:1", BASE, True)
    assert rexgot.load_lm("flan-t5-small").engine.questions_at_once() == 256


def place_without_moving(model, places):
    """Stands in for `accelerate.dispatch_model`, which leaves the same map on the model."""
    model.hf_device_map = places
    return model


def bytes_by_gpu(model):
    """How much of the model's weights each GPU holds."""
    held = Counter()
    for name, weight in model.named_parameters():
        while name and name not in model.hf_device_map:
            name = name.rpartition(".")[0]
        held[model.hf_device_map[name]] += weight.nbytes
    return held


@pytest.mark.real_model
def test_a_model_too_large_for_one_gpu_is_spread_and_leaves_room_for_activations(two_gpus, monkeypatch):
    checkpoint = rexgot.load_lm("flan-t5-small").engine.checkpoint
    monkeypatch.setattr(accelerate, "dispatch_model", place_without_moving)
    on_one = bytes_by_gpu(checkpoint.load_model(torch.bfloat16, "cuda"))
    assert set(on_one) == {0}

    # One GPU could hold the weights, but little else.
    free = int(1.1 * on_one.total())
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free, GB))
    spread = bytes_by_gpu(checkpoint.load_model(torch.bfloat16, "cuda"))
    assert set(spread) == {0, 1}
    assert spread.total() == on_one.total()
    assert max(spread.values()) <= 0.8 * free

    free = on_one.total() // 2
    with pytest.raises(ModelError, match="the GPU has room for"):
        checkpoint.load_model(torch.bfloat16, "cuda")


def test_each_process_of_accelerate_keeps_to_its_own_gpu(two_gpus, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert [hardware.choose_device(each) for each in ("auto", "cuda", "cpu")] == ["cuda:1", "cuda:1", "cpu"]


@pytest.mark.real_model
def test_training_meets_the_memory_limit_of_the_chosen_gpu_and_touches_no_other(two_gpus, monkeypatch):
    def move(model, device):
        if str(device) == "cuda:1":
            raise torch.OutOfMemoryError
        if str(device) != "cpu":
            pytest.fail(f"the model went to {device}")
        return model

    monkeypatch.setattr(transformers.PreTrainedModel, "to", move)
    # The real one would start CUDA.
    lone_process = SimpleNamespace(is_main_process=True, wait_for_everyone=lambda: None)
    monkeypatch.setattr(finetune, "Accelerator", lambda **_: lone_process)
    lm = rexgot.load_lm("flan-t5-small", device="cuda:1")
    with dspy.context(lm=lm), pytest.raises(ModelError, match="ran out of memory"):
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


def test_full_training_is_refused_below_28_bytes_a_parameter(two_gpus):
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


@pytest.mark.parametrize("method", ["score", "read_once"])
def test_the_gpu_check_passes_on_a_tiny_model_and_fails_on_wrong_scores(monkeypatch, method):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    gpu = importlib.import_module("gpu")
    assert all(gpu.check("tiny", "cpu", questions=3).values())
    score = getattr(gpu.PaddedSeq2Seq, method)
    monkeypatch.setattr(gpu.PaddedSeq2Seq, method, lambda *given: [each.flip(-1) for each in score(*given)])
    assert not gpu.check("tiny", "cpu", questions=1)["scores are those of transformers"]
