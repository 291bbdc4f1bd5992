"""Regenerates the seeds of the `safetensors` and `onnx` fuzz targets, cut down from the packages in tests/formats/.

Run it from tests/ as `python -m reference.make_fuzz_seeds`.
"""

import json
from pathlib import Path

import onnx
from safetensors.torch import load_file, save

from .json_files import read_json

TESTS = Path(__file__).resolve().parents[1]
KEPT = ("0.self_attn.k_proj", "0.linear_attn.in_proj_b", "0.linear_attn.conv1d", "0.input_layernorm")


def safetensors_seed(folder: Path) -> bytes:
    config = read_json(folder / "config.json")
    declared = {name: value for name, value in config.items() if name.startswith("quantization")}
    declared.get("quantization_config", {}).pop("ignore", None)
    tensors = load_file(folder / "model.safetensors")
    kept = {name: tensor for name, tensor in tensors.items() if any(part in name for part in KEPT)}
    content: bytes = save(kept)
    return json.dumps(declared).encode() + b"\n" + content


def onnx_seed(graph: Path) -> bytes:
    """With short names, and all external data at the start of the file, which is where the target takes it from."""
    model = onnx.load(graph, load_external_data=False)
    names = {tensor.name: tensor.name for tensor in model.graph.initializer}
    for node in model.graph.node:
        node.ClearField("name")
        for values in (node.input, node.output):
            values[:] = [names.setdefault(value, f"{len(names):x}") for value in values]
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            entry.value = {"offset": "0", "location": "data"}.get(entry.key, entry.value)
    model.doc_string = " " * 8192  # long enough for the largest tensor
    content: bytes = model.SerializeToString()
    return content


def main() -> None:
    formats = TESTS / "formats"
    seeds = {
        f"seeds-safetensors/{name}": safetensors_seed(formats / name)
        for name in ("int4-asymmetric", "fp8", "nvfp4", "mlx-4bit", "mlx-8bit")
    }
    for name in ("onnx-dynamo", "onnx-dynamo-symmetric"):
        seeds[f"seeds-onnx/{name}"] = onnx_seed(next((formats / name).glob("onnx/*.onnx")))
    for name, content in seeds.items():
        path = TESTS / "fuzz" / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)


if __name__ == "__main__":
    main()
