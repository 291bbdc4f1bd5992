"""Writes a package with the size and layout of a published 4-bit conversion, for measuring memory.

The levels are random bytes, and the scales give each matrix its usual spread. Nothing is quantized, so it is written
about as fast as the disk allows.
"""

import argparse
import math
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy
from make_package import write_tokenizer
from reference.configs import DeltaNetShape, Shape, TowerShape, qwen35_config, vision_language_config
from reference.json_files import JsonObject, read_json, write_json
from reference.manifest import MANIFEST
from reference.packages import Decision2Package, Decision3Package, write_shards
from reference.random_weights import RandomTensor, backbone_tensors
from reference.weight_files import ELEMENT_BYTES, StoredTensor
from shapes import enlarge_embedding

LEVEL_DEVIATION = math.sqrt((16**2 - 1) / 12)
PERIOD = 1_000_003  # random values repeat after this many, which no row's length divides
LEVELS = numpy.random.default_rng(0).bytes(PERIOD)
SHIFTED_NORMS = ("layernorm.weight", "q_norm.weight", "k_norm.weight", "model.norm.weight")


def repeated(name: str, dtype: str, shape: tuple[int, ...], pattern: bytes) -> StoredTensor:
    whole, rest = divmod(math.prod(shape) * ELEMENT_BYTES[dtype], len(pattern))
    return StoredTensor(name, dtype, shape, lambda: b"".join([pattern] * whole + [pattern[:rest]]))


def filled(name: str, shape: tuple[int, ...], value: float) -> StoredTensor:
    return repeated(name, "BF16", shape, struct.pack("<f", value)[2:] * 4096)


def floats(tensor: RandomTensor) -> StoredTensor:
    if math.prod(tensor.shape) <= PERIOD:
        return tensor.stored("BF16", seed=0)
    pattern = RandomTensor(tensor.name, (PERIOD,), tensor.mean, tensor.deviation).stored("BF16", seed=0).data()
    return repeated(tensor.name, "BF16", tensor.shape, pattern)


class AwqPackage(Decision3Package):
    def _store(self, tensor: RandomTensor) -> list[StoredTensor]:
        if not tensor.is_linear or any(part in tensor.name for part in ("visual.", "in_proj_a", "in_proj_b")):
            return [floats(tensor)]
        rows, columns = tensor.shape
        return [
            repeated(f"{tensor.name}_packed", "I32", (rows, columns // 8), LEVELS),
            filled(f"{tensor.name}_scale", (rows, columns // 128), tensor.deviation / LEVEL_DEVIATION),
            repeated(f"{tensor.name}_zero_point", "I32", (rows // 8, columns // 128), b"\x77" * 4 + b"\x88" * 4),
            repeated(f"{tensor.name}_shape", "I64", (2,), struct.pack("<2q", rows, columns)),
        ]


def write_awq(folder: Path, layers: int | None, vocabulary: int) -> None:
    text = qwen35_config(Shape(vocabulary, 5120, 17408, layers or 64, 24, 4, 256), DeltaNetShape(16, 48, 128, 128))
    weights = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 128, "symmetric": False}
    declaration = {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}},
        "ignore": ["re:visual.*", "re:.*in_proj_[ab]"],
    }
    config = vision_language_config(text, TowerShape(layers or 27, 1152, 4304, 16))
    write_tokenizer(folder, with_media=True)
    config["quantization_config"] = declaration
    AwqPackage("random-d3-W4A16-AWQ", config, shards=4, adjust=enlarge_embedding).write(folder)


@dataclass(frozen=True)
class WithoutBackbone(Decision2Package):
    def _write_backbone(self, folder: Path) -> JsonObject:
        return {}


def mlx_parts(tensor: RandomTensor) -> list[StoredTensor]:
    name, shape = tensor.name, tensor.shape
    if len(shape) != 2:
        shape = (shape[0], shape[2], 1) if len(shape) == 3 else shape
        return [floats(RandomTensor(name, shape, tensor.mean + name.endswith(SHIFTED_NORMS), tensor.deviation))]
    module, groups, scale = name.removesuffix(".weight"), (shape[0], shape[1] // 64), tensor.deviation / LEVEL_DEVIATION
    return [
        repeated(name, "U32", (shape[0], shape[1] // 8), LEVELS),
        filled(f"{module}.scales", groups, scale),
        filled(f"{module}.biases", groups, -7.5 * scale),
    ]


def write_mlx(folder: Path, layers: int | None, vocabulary: int) -> None:
    text = qwen35_config(Shape(vocabulary, 4096, 12288, layers or 32, 16, 4, 256), DeltaNetShape(16, 32, 128, 128))
    tensors = [enlarge_embedding(tensor).prefixed("language_model.model.") for tensor in backbone_tensors(text)]
    write_shards(folder / "model.safetensors.index.json", [part for tensor in tensors for part in mlx_parts(tensor)], 1)
    declaration = {"group_size": 64, "bits": 4, "mode": "affine"}
    config = {"model_type": "qwen3_5", "text_config": text, "tie_word_embeddings": True}
    write_json(folder / "config.json", config | {"quantization": declaration, "quantization_config": declaration})

    original = folder / "decision"
    original.mkdir()
    write_tokenizer(original, with_media=False)
    WithoutBackbone("Random-Lux-9B", text, row_limit=16384).write(original)
    manifest = read_json(original / MANIFEST)
    counts = manifest["parameters"]
    counts["packaged"]["backbone"] = sum(math.prod(tensor.shape) for tensor in tensors)
    counts["loaded"] += counts["packaged"]["backbone"]
    write_json(original / MANIFEST, manifest)


def main() -> None:
    writers = {"lux-mlx": write_mlx, "d3-awq": write_awq}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layout", choices=writers)
    parser.add_argument("out", type=Path, help="a folder that is empty or does not exist yet")
    parser.add_argument("--layers", type=int, help="fewer than the published model's, for a trial")
    parser.add_argument("--vocabulary", type=int, default=248320, help="the same")
    arguments = parser.parse_args()
    out: Path = arguments.out
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        parser.error(f"{out} is not an empty folder; remove it or name another")
    out.mkdir(parents=True, exist_ok=True)
    writers[arguments.layout](out, arguments.layers, arguments.vocabulary)
    print(f"{out}: {sum(path.stat().st_size for path in out.rglob('*.safetensors')) / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
