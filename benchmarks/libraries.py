"""A torch module in 8 bits, on each library that could run it. They are the extra `benchmarks`."""

import copy
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

Forward = Callable[..., Tensor]
Axes = Mapping[str, Mapping[int, str]]
"""For each input in order, the names of the dimensions whose size varies."""


def _exported(module: nn.Module, example: Sequence[Tensor], axes: Axes, folder: str) -> Path:
    file = Path(folder, "model.onnx")
    torch.onnx.export(module, tuple(example), file, input_names=list(axes), dynamic_axes=axes, dynamo=False)
    return file


def _session(file: Path, axes: Axes) -> Forward:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])

    def forward(*inputs: Tensor) -> Tensor:
        named = {name: each.numpy() for name, each in zip(axes, inputs, strict=True)}
        return torch.from_numpy(session.run(None, named)[0])

    return forward


def onnx_runtime_by_tensor(module: nn.Module, example: Sequence[Tensor], axes: Axes) -> Forward:
    """Its usual dynamic quantisation, with one scale for all of a product's input."""
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "int8.onnx")
        quantize_dynamic(_exported(module, example, axes, folder), file, ["MatMul"], per_channel=True)
        return _session(file, axes)


def onnx_runtime_by_block(module: nn.Module, example: Sequence[Tensor], axes: Axes) -> Forward:
    """A scale for each block of 128 inputs."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "int8.onnx")
        source = str(_exported(module, example, axes, folder))
        quantiser = MatMulNBitsQuantizer(source, bits=8, block_size=128, is_symmetric=True, accuracy_level=4)
        quantiser.process()
        quantiser.model.save_model_to_file(str(file))
        return _session(file, axes)


def openvino(module: nn.Module, example: Sequence[Tensor], axes: Axes, precision: str) -> Forward:
    """8-bit weights. Only at the `precision` f32 does it quantise their inputs too."""
    # Both libraries report their use unless they are told that this is a CI job.
    os.environ["CI"] = "true"
    import nncf
    import openvino

    with tempfile.TemporaryDirectory() as folder:
        model = nncf.compress_weights(openvino.Core().read_model(_exported(module, example, axes, folder)))
        hints = {"INFERENCE_NUM_THREADS": torch.get_num_threads(), "INFERENCE_PRECISION_HINT": precision}
        compiled = openvino.compile_model(model, "CPU", hints | {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 128})
    return lambda *inputs: torch.from_numpy(compiled([each.numpy() for each in inputs])[0])


def torchao(module: nn.Module, example: Sequence[Tensor], axes: Axes) -> Forward:
    """Without `torch.compile`, which needs a C++ compiler."""
    from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

    module = copy.deepcopy(module)
    quantize_(module, Int8DynamicActivationInt8WeightConfig())
    return module


LIBRARIES: dict[str, Callable[[nn.Module, Sequence[Tensor], Axes], Forward]] = {
    "ONNX Runtime, a scale per tensor": onnx_runtime_by_tensor,
    "ONNX Runtime, a scale per block": onnx_runtime_by_block,
    "OpenVINO, int8 products": partial(openvino, precision="f32"),
    "OpenVINO, bfloat16 products": partial(openvino, precision="bf16"),
    "torchao": torchao,
}
