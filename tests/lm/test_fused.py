"""The compiled kernels give what torch's own operations do."""

import os
import subprocess
import sys

import pytest
import torch
import transformers
from torch.nn import functional

import rexgot
from rexgot.lm.local import hardware, kernels, rowwise
from rexgot.lm.local.fused import FusedAttention, FusedT5
from rexgot.lm.local.jobs import OptionsJob
from rexgot.lm.local.packed import PackedT5
from rexgot.lm.local.read_once import read_once

pytestmark = pytest.mark.skipif(not hardware.cpu_has_int8(), reason="this processor has no 8-bit dot product")


def t5_config(**sizes):
    usual = {"d_model": 64, "d_ff": 96, "d_kv": 32, "num_heads": 3, "num_layers": 2, "vocab_size": 200}
    return transformers.T5Config(**usual | sizes, feed_forward_proj="gated-gelu", decoder_start_token_id=0)


@pytest.fixture(scope="module")
def model():
    transformers.set_seed(0)
    return transformers.T5ForConditionalGeneration(t5_config()).requires_grad_(False)


def job_of(prompt, *options):
    first, *others = (tuple(torch.randint(1, 200, (length,)).tolist()) for length in (prompt, *options))
    return OptionsJob(first, tuple(others), (5, 6))


@pytest.mark.parametrize("prompt", [0, 1, 7, 31, 32, 33, 300])
def test_fused_attention_is_that_of_torch_at_any_length(model, prompt):
    torch.manual_seed(prompt)
    exact = PackedT5.of(model, kernels.frozen("float32", torch.float32), torch.float32)
    jobs = [job_of(40, 9), job_of(prompt, 1, 8, 32, 150, 3), job_of(2, 2, 1)]
    fused = read_once(exact, FusedAttention(exact, jobs), jobs)
    torch.testing.assert_close(fused, exact.read_once(jobs), atol=1e-3, rtol=0)


def test_a_job_s_scores_do_not_depend_on_its_batch(model):
    runner = FusedT5.of(model, kernels.frozen("int8", torch.float32), torch.float32)
    jobs = [job_of(70, 9, 4), job_of(12, 3, 5)]
    torch.testing.assert_close(runner.read_once(jobs)[1], runner.read_once(jobs[1:])[0])


def test_the_gate_is_t5_s_gelu_even_far_from_zero():
    product = torch.cat([torch.linspace(-300, 300, 64 * 64), torch.linspace(-4, 4, 64 * 64)]).view(128, 64)
    scales, gated = torch.full((128, 1), 0.5), torch.empty(128, 32)
    rowwise.gate(product.numpy(), scales.numpy(), gated.numpy())
    gate, value = (product * scales).chunk(2, dim=-1)
    torch.testing.assert_close(gated, functional.gelu(gate, approximate="tanh") * value, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, getattr(torch, hardware.float_precision("cpu"))])
def test_an_8_bit_product_keeps_each_row_s_scale_and_a_nan(dtype):
    weight, x = torch.randn(2, 8, 96, generator=torch.Generator().manual_seed(0))
    x[0] *= 1e4
    x[1] = 0
    x[2, 50] = torch.nan
    product = kernels.for_weight(weight, "int8", dtype)(x.to(dtype)).float()
    assert product[2].isnan().all()
    for row in (0, 1, 3):
        torch.testing.assert_close(product[row], weight @ x[row], atol=0.5 * x[row].std().item(), rtol=0)


@pytest.fixture
def without_vnni(monkeypatch):
    monkeypatch.setattr(hardware, "cpu_has_vnni", lambda: False)


@pytest.mark.parametrize(("rows", "columns", "width"), [(1, 1, 32), (7, 33, 96), (64, 200, 768)])
def test_the_avx2_product_is_exact_at_any_shape(without_vnni, rows, columns, width):
    torch.manual_seed(0)
    weight, scales = kernels.quantise(torch.randn(columns, width))
    inputs = torch.empty(rows, width, dtype=torch.uint8)
    rowwise.quantise(torch.randn(rows, width).numpy(), inputs.numpy(), torch.empty(rows, 1).numpy(), True)
    exact = (inputs.double() - 128) @ weight.double().T * scales
    torch.testing.assert_close(kernels.Avx2Linear(weight, scales).multiply(inputs, torch.float32), exact.float())


@pytest.mark.parametrize("sign", [1, -1])
def test_the_avx2_product_does_not_overflow_when_every_term_is_at_its_peak(without_vnni, sign):
    # An outlier in each block is rotated into a row of equal values.
    row = torch.zeros(1, 256)
    row[0, ::32] = 5
    product = kernels.Avx2Linear(*kernels.quantise(row))(sign * row)
    torch.testing.assert_close(product, sign * row @ row.T, atol=0, rtol=0.03)


def test_a_model_without_vnni_scores_as_it_does_with_it(model, monkeypatch):
    jobs = [job_of(70, 9, 4)]
    usual = FusedT5.of(model, kernels.frozen("int8", torch.float32), torch.float32).read_once(jobs)
    monkeypatch.setattr(hardware, "cpu_has_vnni", lambda: False)

    def linear(layers):
        return kernels.Avx2Linear(*kernels.quantise(kernels.joined_weight(layers)))

    torch.testing.assert_close(FusedT5.of(model, linear, torch.float32).read_once(jobs), usual, atol=0.3, rtol=0)


def test_a_model_whose_widths_the_kernels_cannot_take_runs_in_floats(tiny):
    assert rexgot.load_lm(tiny(t5_config(d_ff=40))).engine.precision != "int8"


def test_the_kernels_run_where_no_folder_can_keep_their_machine_code():
    script = "from rexgot.lm.local import kernels; assert kernels.works('int8')"
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | nowhere, check=True)
