"""Run SigLIP's vision layers in 8-bit integers on an x86 CPU, in about half the time of bfloat16.

Plain 8-bit rounding ruins the embeddings, because a few channels are far larger than the rest. So the hidden states are
first rotated, which spreads those channels over all and changes no result (QuaRot: Ashkboos et al., 2024). Nothing is
calibrated on images, and no image's result depends on the others in its batch.
"""

from functools import cache
from typing import Any

import torch
from transformers.modeling_outputs import BaseModelOutput

_ZERO = 128  # the byte that stands for 0
_NORMED_STEP = 4.0 / 127  # normalised, rotated states are close to standard normal, so they need no scale of their own
_GELU_FLOOR = 0.171  # GELU is never below minus this
_TOKENS_AT_ONCE = 400  # more would overflow the CPU's caches


class Int8Linear:
    """A linear layer on bytes, by oneDNN, with a scale for each output."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, dtype: torch.dtype, gelu: bool = False) -> None:
        # Without VNNI, the CPU adds pairs of products in 16 bits, which full 8-bit weights would overflow.
        largest = 127 if torch.cpu._is_vnni_supported() else 63
        scales = weight.float().abs().amax(dim=1).clamp(min=1e-12) / largest
        rounded = (weight / scales[:, None]).round()
        self.row_sums = rounded.sum(dim=1) * scales
        packed = torch.ops.onednn.qlinear_prepack(rounded.to(torch.int8), None)
        activation: tuple[str, list[float], str] = ("gelu", [], "tanh") if gelu else ("none", [], "")
        self._arguments = packed, scales, torch.zeros(len(weight), dtype=torch.long), bias, 1.0, 0, dtype, *activation

    def __call__(self, values: torch.Tensor, step: float = 1.0, zero: int = 0) -> torch.Tensor:
        """The layer's output for the input `step * (floor(values) - zero)`. `values` are from 0 to 255."""
        as_bytes = values.short().byte()  # five times as fast as converting in one step
        return torch.ops.onednn.qlinear_pointwise(as_bytes, step, zero, *self._arguments)


class Int8Layer:
    """One of SigLIP's layers, on rotated states. The rotation and the layer norms' gains are in its weights."""

    def __init__(self, layer: Any, rotation: torch.Tensor) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self._heads, self._scale, self._epsilon = attention.num_heads, attention.scale, layer.layer_norm1.eps

        def reading(norm: Any, *linears: Any) -> tuple[torch.Tensor, torch.Tensor]:
            weight, bias = torch.cat([each.weight for each in linears]), torch.cat([each.bias for each in linears])
            return (weight * norm.weight) @ rotation, bias.float() + weight.float() @ norm.bias.float()

        def writing(linear: Any) -> tuple[Int8Linear, torch.Tensor]:
            return Int8Linear(rotation.T @ linear.weight, None, torch.float32), linear.bias.float() @ rotation.float()

        projections = attention.q_proj, attention.k_proj, attention.v_proj
        self._qkv = Int8Linear(*reading(layer.layer_norm1, *projections), rotation.dtype)
        self._widen = Int8Linear(*reading(layer.layer_norm2, mlp.fc1), torch.float32, gelu=True)
        (self._out, self._out_bias), (self._narrow, narrow_bias) = writing(attention.out_proj), writing(mlp.fc2)
        self._narrow_bias = narrow_bias - _GELU_FLOOR * self._narrow.row_sums

    def update(self, states: torch.Tensor) -> None:
        """Apply the layer in place to images x tokens x channels. What is not normalised has a scale for each token."""
        qkv = self._qkv(self._normed(states), _NORMED_STEP, _ZERO)
        query, key, value = qkv.unflatten(-1, (3, self._heads, -1)).permute(2, 0, 3, 1, 4).contiguous()
        attended = ((query.mul_(self._scale) @ key.mT).softmax(dim=-1) @ value).transpose(1, 2).flatten(2).float()
        step = attended.abs().amax(dim=-1, keepdim=True).clamp_(min=1e-6) / 127
        states.addcmul_(self._out(attended.div_(step).add_(_ZERO + 0.5), zero=_ZERO), step).add_(self._out_bias)

        wide = self._widen(self._normed(states), _NORMED_STEP, _ZERO)
        step = (wide.amax(dim=-1, keepdim=True).clamp_(min=0) + _GELU_FLOOR) / 255
        states.addcmul_(self._narrow(wide.mul_(1 / step).add_(_GELU_FLOOR / step + 0.5)), step).add_(self._narrow_bias)

    def _normed(self, states: torch.Tensor) -> torch.Tensor:
        deviation = (states.norm(dim=-1, keepdim=True).square_() / states.shape[-1] + self._epsilon).sqrt_()
        return (states * (1 / _NORMED_STEP / deviation)).add_(_ZERO + 0.5).clamp_(0, 255)


class Int8Encoder(torch.nn.Module):
    """Stands in for the `encoder` of transformers' SigLIP vision model, whose output goes into a layer norm."""

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self._rotation = _centring_rotation(encoder.config.hidden_size).to(next(encoder.parameters()).dtype)
        with torch.no_grad():
            self._layers = [Int8Layer(layer, self._rotation) for layer in encoder.layers]

    def forward(self, inputs_embeds: torch.Tensor, **_: Any) -> BaseModelOutput:
        states = (inputs_embeds.contiguous() @ self._rotation).float()
        for part in states.split(max(1, _TOKENS_AT_ONCE // states.shape[1])):
            for layer in self._layers:
                layer.update(part)
        return BaseModelOutput(last_hidden_state=states.to(inputs_embeds.dtype) @ self._rotation.T)


@cache
def int8_works() -> bool:
    """Whether this CPU and this build of PyTorch multiply bytes quickly, and get the right answer."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    try:
        answer = Int8Linear(torch.ones(64, 64), None, torch.float32)(torch.full((1, 64), 255.0), zero=_ZERO)
    except (AttributeError, RuntimeError, TypeError):  # PyTorch does not promise to keep these operators
        return False
    return bool((answer - 64 * 127).abs().max() < 1)


def _centring_rotation(size: int) -> torch.Tensor:
    """A fixed random rotation, which first subtracts the mean as every layer norm would."""
    rotation, _ = torch.linalg.qr(torch.randn(size, size, generator=torch.Generator().manual_seed(0)))
    return rotation - rotation.mean(dim=0)
