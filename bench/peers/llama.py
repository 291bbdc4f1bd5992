"""Converts a backbone to GGUF, and runs rows in llama.cpp.

llama.cpp gives either logits for chosen tokens or hidden states for all, and would spend a quarter of its time on a
vocabulary that a decision model never reads. So the file's output matrix is the identity, which makes the logits the
hidden state, and rows go in as embeddings.
"""

import ctypes
import os
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy
from reference.configs import DELTA_NET
from reference.prompts import Row

from .weights import Floats, Weights

KINDS = ("F16", "BF16", "Q8_0", "Q4_0")
_ARCHITECTURES = {"llama": "LLAMA", "qwen3": "QWEN3", "qwen3_5_text": "QWEN35"}
_LAYER_NAMES = {"linear_attn.dt_bias": "ssm_dt.bias", "linear_attn.A_log": "ssm_a"}
_SILENCE = llama_cpp.llama_log_callback(lambda *_: None)


def convert(weights: Weights, kind: str, path: Path) -> None:
    config = weights.config
    architecture = gguf.MODEL_ARCH[_ARCHITECTURES[config.model_type]]
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    _settings_write(writer, weights)
    identity = numpy.eye(config.hidden_size, dtype=numpy.float32)
    writer.add_tensor("token_embd.weight", identity)
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for name in weights.names():
        values = numpy.ascontiguousarray(_arranged(weights, name))
        is_matrix = values.ndim == 2 and min(values.shape) >= 32
        stored = gguf.GGMLQuantizationType[kind if is_matrix else "F32"]
        renamed = _gguf_name(name, names, weights.is_hybrid)
        writer.add_tensor(renamed, gguf.quantize(values, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _settings_write(writer: Any, weights: Weights) -> None:
    config = weights.config
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_rope_dimension_count(weights.rotated_width)
    writer.add_vocab_size(config.hidden_size)
    writer.add_tokenizer_model("none")
    if weights.is_hybrid:
        writer.add_rope_dimension_sections([*config.rope_parameters["mrope_section"], 0])
        writer.add_full_attention_interval(len(weights.layer_types) // sum(k != DELTA_NET for k in weights.layer_types))
        writer.add_ssm_conv_kernel(config.linear_conv_kernel_dim)
        writer.add_ssm_state_size(config.linear_key_head_dim)
        writer.add_ssm_group_count(config.linear_num_key_heads)
        writer.add_ssm_time_step_rank(config.linear_num_value_heads)
        writer.add_ssm_inner_size(config.linear_num_value_heads * config.linear_value_head_dim)


def _arranged(weights: Weights, name: str) -> Floats:
    values = weights[name]
    if weights.config.model_type == "llama" and name.endswith(("q_proj.weight", "k_proj.weight")):
        # There RoPE turns neighbours, not halves.
        return values.reshape(-1, 2, weights.config.head_dim // 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
    return values[:, 0] if name.endswith("conv1d.weight") else values


def _gguf_name(name: str, names: Any, is_hybrid: bool) -> str:
    special = _LAYER_NAMES | ({"post_attention_layernorm.weight": "post_attention_norm.weight"} if is_hybrid else {})
    *layer, within = name.split(".", 2)
    if within in special:
        return f"blk.{layer[1]}.{special[within]}"
    return str(names.get_name(f"model.{name}", try_suffixes=(".weight",)))


class Llama:
    """Computes a request's common prefix once, and then all of its rows' own tokens in one batch."""

    def __init__(self, weights: Weights, path: Path, threads: int, *, flash_attention: bool) -> None:
        llama_cpp.llama_backend_init()
        llama_cpp.llama_log_set(_SILENCE, ctypes.c_void_p())
        self._model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        if not self._model:
            raise RuntimeError(f"llama.cpp cannot load {path}")
        self._weights, self._threads, self._flash_attention = weights, threads, flash_attention
        self._context: Any = None

    def prepare(self, requests: list[list[Row]]) -> None:
        """Makes a context that fits each of these, so that doing so is not timed."""
        self.release()
        settings = llama_cpp.llama_context_default_params()
        tokens = max(sum(len(row.ids) for row in rows) - (len(rows) - 1) * _shared(rows) for rows in requests)
        settings.n_ctx = settings.n_batch = tokens + 256
        settings.n_seq_max = max(len(rows) for rows in requests)
        settings.kv_unified = True
        settings.n_threads = settings.n_threads_batch = self._threads
        settings.flash_attn_type = int(self._flash_attention)
        assert self._model
        self._context = llama_cpp.llama_init_from_model(self._model, settings)
        if not self._context:
            raise RuntimeError("llama.cpp cannot make a context")

    def release(self) -> None:
        if self._context:
            llama_cpp.llama_free(self._context)
        self._context = None

    def close(self) -> None:
        self.release()
        assert self._model
        llama_cpp.llama_model_free(self._model)

    def __call__(self, rows: list[Row]) -> list[Floats]:
        memory = llama_cpp.llama_get_memory(self._context)
        assert memory
        llama_cpp.llama_memory_clear(memory, False)
        shared = _shared(rows)
        if shared:
            self._decode(rows, [(0, position) for position in range(shared)])
            for sequence in range(1, len(rows)):
                llama_cpp.llama_memory_seq_cp(memory, 0, sequence, -1, -1)
        places = [(index, position) for index, row in enumerate(rows) for position in range(shared, len(row.ids))]
        self._decode(rows, places)
        indices = {place: index for index, place in enumerate(places)}
        return [numpy.stack([self._hidden(indices[i, at]) for at in row.read_at]) for i, row in enumerate(rows)]

    def _hidden(self, index: int) -> Floats:
        logits = llama_cpp.llama_get_logits_ith(self._context, index)
        return numpy.ctypeslib.as_array(logits, (self._weights.config.hidden_size,)).copy()

    def _decode(self, rows: list[Row], places: list[tuple[int, int]]) -> None:
        count = len(places)
        embeddings = self._weights.embed([rows[index].ids[position] for index, position in places])
        # Embeddings of a model with three position axes take four positions each.
        batch = llama_cpp.llama_batch_init(4 * count, embeddings.shape[1], 1)
        batch.n_tokens = count
        ctypes.memmove(batch.embd, embeddings.ctypes.data, embeddings.nbytes)
        for i, (index, position) in enumerate(places):
            batch.n_seq_id[i], batch.seq_id[i][0], batch.logits[i] = 1, index, position in rows[index].read_at
            for axis in range(4):
                batch.pos[axis * count + i] = position if axis < 3 else 0
        status = llama_cpp.llama_decode(self._context, batch)
        llama_cpp.llama_batch_free(batch)
        if status != 0:
            raise RuntimeError(f"llama.cpp failed with status {status}")


def _shared(rows: list[Row]) -> int:
    common = os.path.commonprefix([row.ids for row in rows]) if len(rows) > 1 else []
    return min(len(common), *(row.read_at[0] for row in rows))
