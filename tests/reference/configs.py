"""Backbone configs, with the fields that the published models have."""

from dataclasses import asdict, dataclass

from .json_files import JsonObject

ATTENTION = "full_attention"
DELTA_NET = "linear_attention"


@dataclass(frozen=True)
class Shape:
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int


@dataclass(frozen=True)
class DeltaNetShape:
    linear_num_key_heads: int
    linear_num_value_heads: int
    linear_key_head_dim: int
    linear_value_head_dim: int
    full_attention_interval: int = 4
    linear_conv_kernel_dim: int = 4


@dataclass(frozen=True)
class TowerShape:
    depth: int
    hidden_size: int
    intermediate_size: int
    num_heads: int
    num_position_embeddings: int = 2304


def qwen3_config(shape: Shape) -> JsonObject:
    return _common(shape) | {
        "architectures": ["Qwen3Model"],
        "model_type": "qwen3",
        "layer_types": [ATTENTION] * shape.num_hidden_layers,
        "max_position_embeddings": 32768,
        "max_window_layers": shape.num_hidden_layers,
        "rope_parameters": {"rope_theta": 1000000, "rope_type": "default"},
        "sliding_window": None,
        "use_sliding_window": False,
    }


def qwen35_config(shape: Shape, delta_net: DeltaNetShape) -> JsonObject:
    frequencies = shape.head_dim // 8  # a quarter of each head is rotated, in pairs
    interval = delta_net.full_attention_interval
    return {
        **_common(shape),
        **asdict(delta_net),
        "architectures": ["Qwen3_5TextModel"],
        "model_type": "qwen3_5_text",
        "attn_output_gate": True,
        "layer_types": [DELTA_NET if (index + 1) % interval else ATTENTION for index in range(shape.num_hidden_layers)],
        "mamba_ssm_dtype": "float32",
        "max_position_embeddings": 262144,
        "mlp_only_layers": [],
        "mtp_num_hidden_layers": 1,
        "partial_rotary_factor": 0.25,
        "rope_parameters": {
            "mrope_interleaved": True,
            "mrope_section": [len(range(axis, frequencies, 3)) for axis in range(3)],
            "partial_rotary_factor": 0.25,
            "rope_theta": 10000000,
            "rope_type": "default",
        },
    }


def with_layers(text: JsonObject, pattern: str) -> JsonObject:
    """Sets `layer_types` from a letter a layer, A or D, and leaves `full_attention_interval` stale, as d3-edge does."""
    kinds = [{"A": ATTENTION, "D": DELTA_NET}[letter] for letter in pattern]
    return text | {"layer_types": kinds, "num_hidden_layers": len(kinds)}


def vision_language_config(text: JsonObject, tower: TowerShape) -> JsonObject:
    """The ids of the media tokens are left to the package's writer, which has the tokenizer."""
    return {
        "architectures": ["Qwen3_5Model"],
        "dtype": "bfloat16",
        "model_type": "qwen3_5",
        "text_config": text | {"dtype": "bfloat16"},
        "tie_word_embeddings": True,
        "transformers_version": "5.17.0",
        "vision_config": asdict(tower)
        | {
            "deepstack_visual_indexes": [],
            "hidden_act": "gelu_pytorch_tanh",
            "in_channels": 3,
            "model_type": "qwen3_5_vision",
            "out_hidden_size": text["hidden_size"],
            "patch_size": 16,
            "rope_parameters": {"rope_theta": 10000.0, "rope_type": "axial"},
            "spatial_merge_size": 2,
            "temporal_patch_size": 2,
        },
    }


def llama_config(shape: Shape) -> JsonObject:
    """As Transformers 4 wrote it: `rope_theta` at the top level, and the head size left to be derived."""
    config = _common(shape) | {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "max_position_embeddings": 8192,
        "mlp_bias": False,
        "rms_norm_eps": 1e-5,
        "rope_scaling": None,
        "rope_theta": 100000,
        "torch_dtype": "bfloat16",
        "transformers_version": "4.42.3",
    }
    del config["head_dim"], config["dtype"]
    return config


def llama3_config(shape: Shape) -> JsonObject:
    """The original context is so short that the test requests meet all three bands of the RoPE scaling."""
    return llama_config(shape) | {
        "head_dim": shape.head_dim,
        "max_position_embeddings": 131072,
        "rope_scaling": {
            "factor": 8.0,
            "high_freq_factor": 4.0,
            "low_freq_factor": 1.0,
            "original_max_position_embeddings": 160,
            "rope_type": "llama3",
        },
        "rope_theta": 500000.0,
    }


def qwen2_config(shape: Shape) -> JsonObject:
    """As Qwen2.5's: it names a sliding window that is not in use, and says nothing of its biases."""
    config = _common(shape) | {
        "architectures": ["Qwen2ForCausalLM"],
        "model_type": "qwen2",
        "max_position_embeddings": 32768,
        "max_window_layers": 1,
        "rope_theta": 1000000.0,
        "sliding_window": 32,
        "torch_dtype": "bfloat16",
        "transformers_version": "4.43.1",
        "use_sliding_window": False,
    }
    del config["attention_bias"], config["head_dim"], config["dtype"]
    return config


def _common(shape: Shape) -> JsonObject:
    return asdict(shape) | {
        "attention_bias": False,
        "attention_dropout": 0.0,
        "dtype": "float32",
        "hidden_act": "silu",
        "rms_norm_eps": 1e-6,
        "tie_word_embeddings": True,
        "transformers_version": "5.17.0",
        "use_cache": False,
    }
