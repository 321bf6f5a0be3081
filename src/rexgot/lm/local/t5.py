"""A Flan-T5 model's weights as kernels, and the parts of its forward pass that every way of reading shares."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rexgot.lm.local.kernels import Linear

TensorSource = Callable[[str], Tensor]
"""The weight of a layer, by its path."""
LinearSource = Callable[[Sequence[str]], Linear]
"""The kernel of layers that share an input, by their paths."""

MASKED = -1e9


def supports(config: Any) -> bool:
    return bool(config.model_type == "t5" and config.feed_forward_proj == "gated-gelu")


class Block:
    """One transformer block's weights, as kernels. `name` is its path in transformers' T5."""

    def __init__(self, name: str, tensor: TensorSource, linear: LinearSource) -> None:
        in_decoder = name.startswith("decoder")
        layers = 3 if in_decoder else 2
        attention = f"{name}.layer.0.SelfAttention"
        feed_forward = f"{name}.layer.{layers - 1}.DenseReluDense"
        self.norms = [tensor(f"{name}.layer.{layer}.layer_norm") for layer in range(layers)]
        self.device = self.norms[0].device
        self.qkv = linear([f"{attention}.{part}" for part in "qkv"])
        self.out = linear([f"{attention}.o"])
        self.up = linear([f"{feed_forward}.wi_0", f"{feed_forward}.wi_1"])
        self.down = linear([f"{feed_forward}.wo"])
        if in_decoder:
            cross = f"{name}.layer.1.EncDecAttention"
            self.cross_q = linear([f"{cross}.q"])
            self.cross_kv = linear([f"{cross}.k", f"{cross}.v"])
            self.cross_out = linear([f"{cross}.o"])
            self.cross_weights = tensor(f"{cross}.k"), tensor(f"{cross}.v")


def _buckets(distances: Tensor, count: int, reach: int, bidirectional: bool) -> Tensor:
    """T5's classes of distance: exact when near, and logarithmic up to `reach`."""
    per_side = count // 2 if bidirectional else count
    exact = per_side // 2
    size = distances.abs() if bidirectional else (-distances).clamp_min(0)
    far = exact + (torch.log(size.clamp_min(1) / exact) / math.log(reach / exact) * (per_side - exact)).long()
    buckets = torch.where(size < exact, size, far.clamp_max(per_side - 1))
    if bidirectional:
        # Keys that follow the query take the upper half of the classes.
        return torch.where(distances > 0, buckets + per_side, buckets)
    return buckets


class Stack:
    """The encoder or the decoder."""

    def __init__(self, name: str, depth: int, config: Any, tensor: TensorSource, linear: LinearSource) -> None:
        self.blocks = [Block(f"{name}.block.{index}", tensor, linear) for index in range(depth)]
        self.norm = tensor(f"{name}.final_layer_norm")
        self.reach = reach = config.relative_attention_max_distance
        by_bucket = tensor(f"{name}.block.0.layer.0.SelfAttention.relative_attention_bias").detach()
        buckets = _buckets(torch.arange(-reach, reach + 1), len(by_bucket), reach, bidirectional=name == "encoder")
        self._bias_by_distance = by_bucket[buckets.to(by_bucket.device)].T.contiguous()

    def bias_at(self, distances: Tensor, dtype: torch.dtype) -> Tensor:
        """Each head's position bias at these distances from a query to a key."""
        by_distance = self._bias_by_distance.to(distances.device, dtype)
        return by_distance[:, distances.clamp(-self.reach, self.reach) + self.reach]

    def bias(self, length: int, dtype: torch.dtype) -> Tensor:
        """The (heads, length, length) position bias."""
        return self.bias_at(torch.arange(1 - length, length), dtype).unfold(1, length, 1).flip(1).contiguous()


class T5Layers:
    """The encoder's and the decoder's layers, and the operations on them. Gradients flow if the kernels let them."""

    def __init__(self, config: Any, tensor: TensorSource, linear: LinearSource, dtype: torch.dtype) -> None:
        self.config = config
        self.dtype = dtype
        self.embedding = tensor("shared")
        self.head = tensor("lm_head")
        self.encoder = Stack("encoder", config.num_layers, config, tensor, linear)
        self.decoder = Stack("decoder", config.num_decoder_layers, config, tensor, linear)

    @cached_property
    def cross_weights(self) -> list[list[Tensor]]:
        """Each decoder block's cross-attention key and value weights, as (heads, width, model width)."""
        shape = (self.config.num_heads, self.config.d_kv, -1)
        return [[each.to(self.dtype).view(shape) for each in block.cross_weights] for block in self.decoder.blocks]

    def feed_forward(self, block: Block, hidden: Tensor) -> Tensor:
        gate, value = block.up(self.norm(hidden, block.norms[-1])).chunk(2, dim=-1)
        # The exact GELU is five times faster here than the tanh form, and within 0.0005 of it.
        return block.down(functional.gelu(gate.contiguous()).mul_(value))

    def heads(self, projected: Tensor, parts: int = 1) -> Tensor:
        return projected.view(len(projected), parts, self.config.num_heads, self.config.d_kv)

    def norm(self, hidden: Tensor, weight: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        mean_square = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).square() / hidden.shape[-1]
        scaled = hidden * (mean_square + self.config.layer_norm_epsilon).rsqrt()
        return scaled.mul_(weight).to(dtype or self.dtype)

    def output(self, hidden: Tensor) -> Tensor:
        states = self.norm(hidden, self.decoder.norm, torch.float32)
        return states * self.config.d_model**-0.5 if self.config.scale_decoder_outputs else states
