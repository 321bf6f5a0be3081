"""LoRA on the CPU's fast kernels: the frozen weights run forwards and backwards at the engine's precision."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rexgot.lm.local import kernels


class _FrozenProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, ahead: kernels.Linear, back: kernels.Linear) -> Tensor:
        context.back = back
        return ahead(x)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.back(gradients[0].contiguous()), None, None


class LoraLinear:
    """Layers that share an input, all with a PEFT adapter or all without."""

    def __init__(self, layers: Sequence[Any], precision: str, dtype: torch.dtype) -> None:
        weight = kernels.joined_weight(layers)
        self._ahead, self._back = (
            kernels.for_weight(each, precision, dtype) for each in (weight, weight.T.contiguous())
        )
        self._adapted = [layer for layer in layers if hasattr(layer, "lora_A")]

    def __call__(self, x: Tensor) -> Tensor:
        product = _FrozenProduct.apply(x, self._ahead, self._back)
        if not self._adapted:
            return product
        down = torch.cat([layer.lora_A.default.weight * layer.scaling["default"] for layer in self._adapted])
        up = torch.block_diag(*(layer.lora_B.default.weight for layer in self._adapted))
        return torch.addmm(product, functional.linear(x, down.to(x.dtype)), up.to(x.dtype).T)
