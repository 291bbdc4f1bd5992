"""Random tensors for a backbone config, a vision tower and the Decision 2.0 head.

Nothing keeps its usual initial value, since ones and zeros hide mistakes. The scales make attention peaked, give some
DeltaNet heads a memory longer than a chunk, and keep probabilities away from both uniform and saturated.
"""

import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from .json_files import JsonObject
from .weight_files import StoredTensor

_TORCH_DTYPES = {"F32": "float32", "BF16": "bfloat16", "F16": "float16"}
_NORM_DEVIATION = 0.2
_BIAS_DEVIATION = 0.2
_QKV_BIAS_DEVIATION = 0.7  # a lost bias must show even at 4 bits
_QUERY_KEY_NORM_MEAN = 1.3  # attention scores get a deviation of about its square
_OUTPUT_GAIN = 0.5  # of the projections that add to the residual stream
_READOUT_GAIN = 1.2  # about the deviation of a stock model's logits


@dataclass(frozen=True)
class RandomTensor:
    name: str
    shape: tuple[int, ...]
    mean: float
    deviation: float
    is_linear: bool = False
    edits: tuple[Callable[[Any], None], ...] = ()  # change the drawn values, a NumPy array, in place

    def prefixed(self, prefix: str) -> "RandomTensor":
        return replace(self, name=prefix + self.name)

    def stored(self, dtype: str, seed: int) -> StoredTensor:
        return StoredTensor(self.name, dtype, self.shape, lambda: self._draw(dtype, seed))

    def _draw(self, dtype: str, seed: int) -> bytes:
        import numpy  # late, so that a subclass can do without them
        import torch

        # NumPy's normal numbers, unlike PyTorch's, are the same on every instruction set.
        generator = numpy.random.default_rng([seed, zlib.crc32(self.name.encode())])
        values = generator.standard_normal(self.shape, dtype=numpy.float32)
        values *= self.deviation
        values += self.mean
        for edit in self.edits:
            edit(values)
        content: bytes = (
            torch.from_numpy(values).to(getattr(torch, _TORCH_DTYPES[dtype])).view(torch.uint8).numpy().tobytes()
        )
        return content


def backbone_tensors(config: JsonObject) -> Iterator[RandomTensor]:
    """The tensors of a flat `qwen2`, `qwen3`, `qwen3_5_text` or `llama` config, named without a prefix."""
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    yield readout_tensor("embed_tokens", config)
    yield _norm("norm", hidden, config)
    for index, kind in enumerate(config.get("layer_types") or ["full_attention"] * config["num_hidden_layers"]):
        layer = [
            _norm("input_layernorm", hidden, config),
            *(_attention(config) if kind == "full_attention" else _delta_net(config)),
            _norm("post_attention_layernorm", hidden, config),
            _linear("mlp.gate_proj", inner, hidden),
            _linear("mlp.up_proj", inner, hidden),
            _linear("mlp.down_proj", hidden, inner, _OUTPUT_GAIN),
        ]
        yield from (tensor.prefixed(f"layers.{index}.") for tensor in layer)


def tower_tensors(config: JsonObject) -> Iterator[RandomTensor]:
    """The tensors of a `qwen3_5_vision` config, named without a prefix."""
    hidden, inner, side = config["hidden_size"], config["intermediate_size"], config["patch_size"]
    patch = (config["in_channels"], config["temporal_patch_size"], side, side)
    merged = hidden * config["spatial_merge_size"] ** 2
    yield RandomTensor("patch_embed.proj.weight", (hidden, *patch), 0.0, 1.5 / math.prod(patch) ** 0.5)
    yield RandomTensor("patch_embed.proj.bias", (hidden,), 0.0, _BIAS_DEVIATION)
    yield RandomTensor("pos_embed.weight", (config["num_position_embeddings"], hidden), 0.0, 0.5)
    for index in range(config["depth"]):
        block = [
            *_layer_norm("norm1", hidden),
            *_biased("attn.qkv", 3 * hidden, hidden, _QUERY_KEY_NORM_MEAN),
            *_biased("attn.proj", hidden, hidden, _OUTPUT_GAIN),
            *_layer_norm("norm2", hidden),
            *_biased("mlp.linear_fc1", inner, hidden),
            *_biased("mlp.linear_fc2", hidden, inner, _OUTPUT_GAIN),
        ]
        yield from (tensor.prefixed(f"blocks.{index}.") for tensor in block)
    yield from _layer_norm("merger.norm", hidden)
    yield from _biased("merger.linear_fc1", merged, merged)
    yield from _biased("merger.linear_fc2", config["out_hidden_size"], merged, _OUTPUT_GAIN)


def code_readout_tensor(codes: int, hidden: int) -> RandomTensor:
    return RandomTensor("weight", (codes, hidden), 0.0, _READOUT_GAIN / hidden**0.5)


def readout_tensor(name: str, config: JsonObject) -> RandomTensor:
    """An embedding or `lm_head`: tied models read their logits from the former, so both get the same scale."""
    hidden = config["hidden_size"]
    return RandomTensor(f"{name}.weight", (config["vocab_size"], hidden), 0.0, _READOUT_GAIN / hidden**0.5)


def head_tensors(hidden: int, head_dim: int) -> Iterator[RandomTensor]:
    for name in ("candidate_norm", "query_norm"):
        yield RandomTensor(f"{name}.weight", (hidden,), 1.0, _NORM_DEVIATION)
        yield RandomTensor(f"{name}.bias", (hidden,), 0.0, _NORM_DEVIATION)
    for name in ("key", "query", "candidate_mlp", "query_mlp"):
        yield _linear(name, head_dim, hidden, gain=1.3)
    yield RandomTensor("candidate_mlp.bias", (head_dim,), 0.0, 0.5)
    yield _linear("scalar", 1, head_dim, gain=1.3)


def _attention(config: JsonObject) -> Iterator[RandomTensor]:
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    head_dim = config.get("head_dim", hidden // heads)
    query_width, key_width = heads * head_dim, config["num_key_value_heads"] * head_dim
    gate_width = query_width if config["model_type"] == "qwen3_5_text" else 0
    yield _linear("self_attn.q_proj", query_width + gate_width, hidden, _QUERY_KEY_NORM_MEAN)
    yield _linear("self_attn.k_proj", key_width, hidden, _QUERY_KEY_NORM_MEAN)
    yield _linear("self_attn.v_proj", key_width, hidden)
    yield _linear("self_attn.o_proj", hidden, query_width, _OUTPUT_GAIN)
    if config["model_type"] == "qwen2":
        for name, width in (("q_proj", query_width), ("k_proj", key_width), ("v_proj", key_width)):
            yield RandomTensor(f"self_attn.{name}.bias", (width,), 0.0, _QKV_BIAS_DEVIATION)
    elif config["model_type"] != "llama":
        yield _norm("self_attn.q_norm", head_dim, config, _QUERY_KEY_NORM_MEAN)
        yield _norm("self_attn.k_norm", head_dim, config, _QUERY_KEY_NORM_MEAN)


def _delta_net(config: JsonObject) -> Iterator[RandomTensor]:
    hidden, heads, head_dim = config["hidden_size"], config["linear_num_value_heads"], config["linear_value_head_dim"]
    value_width = heads * head_dim
    channels = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + value_width
    yield _linear("linear_attn.in_proj_qkv", channels, hidden)
    yield _linear("linear_attn.in_proj_z", value_width, hidden)
    yield _linear("linear_attn.in_proj_a", heads, hidden)
    yield _linear("linear_attn.in_proj_b", heads, hidden)
    yield _linear("linear_attn.out_proj", hidden, value_width, _OUTPUT_GAIN)
    yield RandomTensor("linear_attn.conv1d.weight", (channels, 1, config["linear_conv_kernel_dim"]), 0.0, 0.5)
    yield RandomTensor("linear_attn.A_log", (heads,), -1.5, 1.5)
    yield RandomTensor("linear_attn.dt_bias", (heads,), -1.5, 1.0)
    yield RandomTensor("linear_attn.norm.weight", (head_dim,), 1.0, _NORM_DEVIATION)


def _linear(name: str, outputs: int, inputs: int, gain: float = 1.0) -> RandomTensor:
    return RandomTensor(f"{name}.weight", (outputs, inputs), 0.0, gain / inputs**0.5, is_linear=True)


def _biased(name: str, outputs: int, inputs: int, gain: float = 1.0) -> Iterator[RandomTensor]:
    yield _linear(name, outputs, inputs, gain)
    yield RandomTensor(f"{name}.bias", (outputs,), 0.0, gain * _BIAS_DEVIATION)


def _layer_norm(name: str, width: int) -> Iterator[RandomTensor]:
    yield RandomTensor(f"{name}.weight", (width,), 1.0, _NORM_DEVIATION)
    yield RandomTensor(f"{name}.bias", (width,), 0.0, _BIAS_DEVIATION)


def _norm(name: str, width: int, config: JsonObject, mean: float = 1.0) -> RandomTensor:
    zero_centred = config["model_type"] == "qwen3_5_text"
    return RandomTensor(f"{name}.weight", (width,), mean - 1.0 if zero_centred else mean, _NORM_DEVIATION)
