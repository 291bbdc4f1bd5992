"""Writes random-weight packages in the published layouts, at any size.

The folder must already hold the tokenizer's files, because a manifest covers them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from .json_files import JsonObject, read_json, write_json
from .manifest import HEAD, MANIFEST, READOUT, SCORE_BIAS, seal, seal_decision3
from .prompts import MEDIA_TOKENS, StockPrompts
from .random_weights import (
    RandomTensor,
    backbone_tensors,
    code_readout_tensor,
    head_tensors,
    readout_tensor,
    tower_tensors,
)
from .weight_files import StoredTensor, write_weights

_CALIBRATION = "calibration.json"
_ARCHITECTURES = {
    "qwen3": "qwen3-text-endpoints-global-query-shared-bilinear-mlp",
    "qwen3_5_text": "qwen3.5-text-endpoints-global-query-shared-bilinear-mlp",
}


@dataclass(frozen=True)
class Decision2Package:
    name: str
    backbone: JsonObject
    row_limit: int
    head_dim: int = 256
    shards: int = 1
    score_offsets: list[float] | None = None
    temperatures: dict[str, float] | None = None
    adjust: Callable[[RandomTensor], RandomTensor] = lambda tensor: tensor
    seed: int = 0

    def write(self, folder: Path) -> None:
        backbone = self._write_backbone(folder)
        head = head_tensors(self.backbone["hidden_size"], self.head_dim)
        write_weights(folder / HEAD, [self.adjust(tensor).stored("F32", self.seed) for tensor in head])
        write_json(folder / "decision_config.json", self._decision_config())
        if self.score_offsets:
            offsets = {str(len(self.score_offsets)): self.score_offsets}
            write_json(folder / SCORE_BIAS, {"format": "dev2-score-bias-v1", "fit": {}, "offsets": offsets})
        if self.temperatures:
            calibration = {
                "calibration_version": "decision2-per-type-temperature/1",
                "temperature_by_type": self.temperatures,
                "inference": {"max_length": self.row_limit},
            }
            write_json(folder / _CALIBRATION, calibration)
        write_json(folder / "config.json", self._pointer(folder, backbone))
        seal(folder)

    def _write_backbone(self, folder: Path) -> JsonObject:
        """Returns the `backbone` entry of config.json."""
        entry: JsonObject = {"config": "backbone/config.json", "weights": ["backbone/model.safetensors"]}
        (folder / "backbone").mkdir()
        write_json(folder / entry["config"], self.backbone)
        tensors = [
            self.adjust(tensor).stored("BF16" if tensor.is_linear else "F32", self.seed)
            for tensor in backbone_tensors(self.backbone)
        ]
        if self.shards == 1:
            write_weights(folder / entry["weights"][0], tensors)
            return entry
        entry["index"] = "backbone/model.safetensors.index.json"
        entry["weights"] = [f"backbone/{name}" for name in write_shards(folder / entry["index"], tensors, self.shards)]
        return entry

    def _decision_config(self) -> JsonObject:
        return {
            "architecture": _ARCHITECTURES[self.backbone["model_type"]],
            "backbone_model_type": self.backbone["model_type"],
            "checkpoint_format": "full",
            "head_dim": self.head_dim,
            "head_variant": "shared",
            "max_options": 255,
            "prompt_version": "decision2-segmented-options-global-query-v1",
        }

    def _pointer(self, folder: Path, backbone: JsonObject) -> JsonObject:
        tokenizer = {
            "chat_template": "chat_template.jinja",
            "config": "tokenizer_config.json",
            "json": "tokenizer.json",
        }
        return {
            "architectures": ["Decision2Model"],
            "backbone": backbone,
            "calibration": {"temperature_file": _CALIBRATION} if self.temperatures else None,
            "decision_format": "vllm-sr-decision",
            "decision_weights": {"decision_head": HEAD},
            "format_version": 2,
            "manifest": MANIFEST,
            "max_input_tokens": self.row_limit,
            "model_config": "decision_config.json",
            "model_name": self.name,
            "model_type": "decision2",
            "package_schema": "dev2-package/1",
            "runtime_family": "decision2-qwen-full",
            "tokenizer": {role: name for role, name in tokenizer.items() if (folder / name).exists()},
        }


@dataclass(frozen=True)
class Decision3Package:
    name: str
    config: JsonObject
    decision: JsonObject = field(default_factory=dict)  # the fields of decision_config.json that differ from d3-edge's
    prefix: str = ""
    shards: int | None = 1  # None: model.safetensors, with no index
    adjust: Callable[[RandomTensor], RandomTensor] = lambda tensor: tensor
    seed: int = 0
    codes: dict[str, int] | None = None  # by default, those that the folder's tokenizer has

    def write(self, folder: Path) -> None:
        text, tower = self.config["text_config"], self.config["vision_config"]
        tensors = [tensor.prefixed(f"{self.prefix}language_model.") for tensor in backbone_tensors(text)]
        tensors += [tensor.prefixed(f"{self.prefix}visual.") for tensor in tower_tensors(tower)]
        stored = [part for tensor in tensors for part in self._store(self.adjust(tensor))]
        if self.shards:
            write_shards(folder / "model.safetensors.index.json", stored, self.shards)
        else:
            write_weights(folder / "model.safetensors", stored)

        codes = self.codes or StockPrompts(folder).code_ids
        readout = code_readout_tensor(len(codes), text["hidden_size"])
        write_weights(folder / READOUT, [self.adjust(readout).stored("F32", self.seed)])
        decision = {
            "format_version": 1,
            "format_id": "d3-code-readout-v1",
            "prompt": "d3",
            "codes": list(codes),
            "token_ids": list(codes.values()),
            "temperature": 1.0,
            "attention_mode": "noncausal_full_attention",
            "pooling": "last",
            "max_length": None,
            "readout_dtype": "float32",
        }
        write_json(folder / "decision_config.json", decision | self.decision)
        _write_media_configs(folder, self.config)
        seal_decision3(folder, self.name)

    def _store(self, tensor: RandomTensor) -> list[StoredTensor]:
        return [tensor.stored("BF16", self.seed)]


@dataclass(frozen=True)
class StockPackage:
    config: JsonObject
    dtype: str
    aligned: bool = True
    seed: int = 0

    def write(self, folder: Path) -> None:
        nested = "text_config" in self.config
        backbone = self.config["text_config"] if nested else self.config
        prefix = "model.language_model." if nested else "model."
        tensors = [tensor.prefixed(prefix) for tensor in backbone_tensors(backbone)]
        if not self.config["tie_word_embeddings"]:
            tensors.append(readout_tensor("lm_head", backbone))
        if backbone.get("mtp_num_hidden_layers"):
            tensors.append(RandomTensor("mtp.norm.weight", (backbone["hidden_size"],), 0.0, 1.0))
        if tower := self.config.get("vision_config"):
            tensors += [tensor.prefixed("model.visual.") for tensor in tower_tensors(tower)]
        stored = [tensor.stored(self._dtype_of(tensor), self.seed) for tensor in tensors]
        write_weights(folder / "model.safetensors", stored, aligned=self.aligned)
        if tower:
            _write_media_configs(folder, self.config)
        else:
            write_json(folder / "config.json", self.config)

    def _dtype_of(self, tensor: RandomTensor) -> str:
        return "F32" if tensor.name.endswith(("linear_attn.A_log", "linear_attn.norm.weight")) else self.dtype


def _write_media_configs(folder: Path, config: JsonObject) -> None:
    """config.json with the media tokens' ids, and the preprocessor files, whose budgets are not the ones in effect."""
    vocabulary = {token["content"]: token["id"] for token in read_json(folder / "tokenizer.json")["added_tokens"]}
    write_json(folder / "config.json", config | {name: vocabulary[token] for name, token in MEDIA_TOKENS.items()})
    common = {
        "patch_size": 16,
        "temporal_patch_size": 2,
        "merge_size": 2,
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
        "processor_class": "Qwen3VLProcessor",
    }
    image = {"size": {"longest_edge": 1 << 24, "shortest_edge": 1 << 16}}
    video = {"size": {"longest_edge": 3 << 23, "shortest_edge": 1 << 12}}
    image_type = {"image_processor_type": "Qwen2VLImageProcessorFast"}
    video_type = {"video_processor_type": "Qwen3VLVideoProcessor"}
    write_json(folder / "preprocessor_config.json", image | common | image_type)
    write_json(folder / "video_preprocessor_config.json", video | common | video_type)


def write_shards(index_path: Path, tensors: list[StoredTensor], count: int) -> list[str]:
    names = [f"model-{number:05}-of-{count:05}.safetensors" for number in range(1, count + 1)]
    weight_map = {tensor.name: names[index * count // len(tensors)] for index, tensor in enumerate(tensors)}
    for name in names:
        write_weights(index_path.with_name(name), [tensor for tensor in tensors if weight_map[tensor.name] == name])
    metadata = {
        "total_parameters": sum(math.prod(tensor.shape) for tensor in tensors),
        "total_size": sum(tensor.size_bytes for tensor in tensors),
    }
    write_json(index_path, {"metadata": metadata, "weight_map": dict(sorted(weight_map.items()))})
    return names
