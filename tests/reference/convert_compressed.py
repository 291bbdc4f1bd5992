"""Converts a float package with the `compressed-tensors` library, by plain rounding."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config, preset_name_to_scheme
from compressed_tensors.quantization.lifecycle.forward import dequantize
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import load_file

from .manifest import MANIFEST, READOUT, seal
from .prompts import is_decision2
from .runner import Runner, load_model, load_runner


@dataclass(frozen=True)
class Compressed:
    preset: str  # W4A16, W4A16_ASYM, FP8_DYNAMIC or NVFP4
    group: int | None = None
    ignore: tuple[str, ...] = ()

    def convert(self, source: Path, target: Path) -> None:
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("model*.safetensors*"))
        backbone, model_class = _backbone_of(source)
        model = load_model(model_class, source / backbone, torch.bfloat16)
        scheme = preset_name_to_scheme(self.preset, ["Linear"])
        if self.group:
            scheme.weights.group_size = self.group
        apply_quantization_config(model, QuantizationConfig(config_groups={"group_0": scheme}, ignore=[*self.ignore]))
        for module in model.modules():
            if hasattr(module, "weight_scale"):
                _choose_scales(module)
        compressor = ModelCompressor.from_pretrained_model(model)
        compressor.compress_model(model)
        model.save_pretrained(target / backbone, save_original_format=False)
        compressor.update_config(target / backbone)
        (target / "generation_config.json").unlink(missing_ok=True)
        if (target / MANIFEST).exists():
            seal(target)

    def runner(self, source: Path, target: Path) -> Runner:
        runner = load_runner(target)
        if self.preset == "NVFP4":
            _decode_in_float32(runner.backbone, target)
        return runner


def _decode_in_float32(backbone: Any, folder: Path) -> None:
    """Of a stock model's projections. On loading, the library rounds NVFP4 weights to BF16 whatever type is asked."""
    stored = load_file(folder / "model.safetensors")
    for name, module in list(backbone.named_modules(prefix="model")):
        if (packed := stored.get(f"{name}.weight_packed")) is not None:
            levels = unpack_fp4_from_uint8(packed, *module.weight.shape, dtype=torch.float32)
            scale, divisor = stored[f"{name}.weight_scale"].float(), stored[f"{name}.weight_global_scale"]
            decoded = dequantize(
                levels, scale, args=module.quantization_scheme.weights, global_scale=divisor, dtype=torch.float32
            )
            plain = torch.nn.Linear(module.in_features, module.out_features, bias=False)
            plain.weight.data = decoded
            backbone.set_submodule(name.removeprefix("model."), plain)


def _backbone_of(folder: Path) -> tuple[str, Any]:
    if is_decision2(folder):
        return "backbone", transformers.AutoModel
    return "", transformers.Qwen3_5Model if (folder / READOUT).exists() else transformers.AutoModelForCausalLM


def _choose_scales(module: Any) -> None:
    arguments = module.quantization_scheme.weights
    weight = module.weight.data
    groups = weight.unflatten(1, (-1, arguments.group_size or weight.shape[1]))
    divisor = None
    if hasattr(module, "weight_global_scale"):
        divisor = module.weight_global_scale.data = generate_gparam(weight.min(), weight.max())
        module.input_global_scale.data.fill_(100)
    scale, zero = calculate_qparams(groups.amin(2), groups.amax(2), arguments, global_scale=divisor)
    module.weight_scale.data.copy_(scale)
    if hasattr(module, "weight_zero_point"):
        module.weight_zero_point.data.copy_(zero)
