"""Converts a Qwen3 Decision 2.0 backbone to Q4_0, and runs a row of it in llama.cpp."""

from pathlib import Path

import checkout  # noqa: F401
import gguf
import llama_cpp
from reference.json_files import read_json
from safetensors import safe_open


def write_q4_0(package: Path, path: Path) -> None:
    """With no tokenizer, since rows are given as ids."""
    config = read_json(package / "backbone/config.json")
    writer = gguf.GGUFWriter(path, "qwen3")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(config["head_dim"])
    writer.add_value_length(config["head_dim"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_parameters"]["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, config["num_hidden_layers"])
    with safe_open(package / "backbone/model.safetensors", "pt") as file:
        for name in file.offset_keys():
            values = file.get_tensor(name).float().numpy()
            kind = gguf.GGMLQuantizationType.Q4_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
            renamed = names.get_name(f"model.{name}", try_suffixes=(".weight",))
            writer.add_tensor(str(renamed), gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class LlamaRow:
    """Computes the whole row in one batch, with an output for its last token alone."""

    def __init__(self, path: Path, ids: list[int], threads: int, *, flash_attention: bool) -> None:
        llama_cpp.llama_backend_init()
        llama_cpp._logger.set_verbose(False)
        model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = settings.n_batch = settings.n_ubatch = len(ids)
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = int(flash_attention)
        context = llama_cpp.llama_init_from_model(model, settings) if model else None
        if not context:
            raise RuntimeError(f"llama.cpp cannot load {path}")
        self._context = context
        self._ids = (llama_cpp.llama_token * len(ids))(*ids)

    def __call__(self) -> None:
        memory = llama_cpp.llama_get_memory(self._context)
        assert memory
        llama_cpp.llama_memory_clear(memory, False)
        if llama_cpp.llama_decode(self._context, llama_cpp.llama_batch_get_one(self._ids, len(self._ids))) != 0:
            raise RuntimeError("llama.cpp failed on the row")
