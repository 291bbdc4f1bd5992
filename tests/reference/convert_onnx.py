"""Exports a Qwen3 Decision 2.0 package with `torch.onnx`, quantizes it with ONNX Runtime as in the Kai conversion, and
runs it there."""

import math
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
import onnx
import onnxruntime
import torch
import transformers
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from safetensors.torch import load_file
from torch import nn

from .json_files import read_json, write_json
from .manifest import HEAD, MANIFEST
from .prompts import Decision2Prompts, Row
from .runner import Runner

_INPUTS = ["input_ids", "attention_mask", "answer_pos", "option_pos"]


class _Head(nn.Module):  # type: ignore[misc, unused-ignore]  # Any, where PyTorch is not installed
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.candidate_norm, self.query_norm = nn.LayerNorm(hidden), nn.LayerNorm(hidden)
        self.key, self.query, self.query_mlp = (nn.Linear(hidden, width, bias=False) for _ in range(3))
        self.candidate_mlp = nn.Linear(hidden, width)
        self.scalar = nn.Linear(width, 1, bias=False)

    def forward(self, options: torch.Tensor, end: torch.Tensor) -> Any:
        options, end = self.candidate_norm(options), self.query_norm(end)
        bilinear = (self.key(options) * self.query(end).unsqueeze(1)).sum(-1) / math.sqrt(self.key.out_features)
        mixed = nn.functional.gelu(self.candidate_mlp(options) + self.query_mlp(end).unsqueeze(1))
        return bilinear + self.scalar(mixed).squeeze(-1)


class _Decider(nn.Module):  # type: ignore[misc, unused-ignore]  # Any, where PyTorch is not installed
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.backbone = transformers.AutoModel.from_pretrained(
            folder / "backbone", dtype=torch.float32, attn_implementation="eager"
        )
        weights = load_file(folder / HEAD)
        self.head = _Head(*weights["key.weight"].shape)
        self.head.load_state_dict(weights)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, answer_at: torch.Tensor, options_at: torch.Tensor) -> Any:
        positions = torch.arange(ids.shape[1])
        visible = (positions[None, :] <= positions[:, None]) & (mask[:, None, None, :] > 0)
        masks = {"full_attention": torch.where(visible, 0.0, torch.finfo(torch.float32).min)}
        hidden = self.backbone(input_ids=ids, attention_mask=masks, use_cache=False).last_hidden_state
        rows = torch.arange(ids.shape[0])
        return self.head(hidden[rows[:, None], options_at], hidden[rows, answer_at])


def export(source: Path, path: Path, *, dynamo: bool) -> None:
    """The float graph."""
    ids = torch.arange(22).reshape(2, 11)
    example = (ids, torch.ones_like(ids), torch.tensor([10, 10]), torch.tensor([[2, 4, 6]] * 2))
    axes = [{0: "rows", 1: "tokens"}, {0: "rows", 1: "tokens"}, {0: "rows"}, {0: "rows", 1: "options"}]
    sizes: dict[str, Any] = (
        {"dynamic_shapes": axes} if dynamo else {"dynamic_axes": dict(zip(_INPUTS, axes, strict=True))}
    )
    with torch.no_grad():
        torch.onnx.export(
            _Decider(source).eval(),
            example,
            str(path),
            input_names=_INPUTS,
            output_names=["logits"],
            dynamo=dynamo,
            opset_version=21 if dynamo else 20,
            **sizes,
        )


@dataclass(frozen=True)
class Onnx:
    dynamo: bool
    symmetric: bool
    bits: int = 8
    block: int = 32

    @property
    def graph_name(self) -> str:
        return "onnx/model_quantized.onnx" if self.bits == 8 else "onnx/model_q4.onnx"

    def convert(self, source: Path, target: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            export(source, Path(scratch, "float.onnx"), dynamo=self.dynamo)
            self.quantize(source, Path(scratch, "float.onnx"), target)

    def quantize(self, source: Path, float_graph: Path, target: Path) -> None:
        model = onnx.load(float_graph)
        for operator, bits, block in (("MatMul", self.bits, self.block), ("Gather", 4, 32)):
            quantizer = MatMulNBitsQuantizer(
                model, bits=bits, block_size=block, is_symmetric=self.symmetric, op_types_to_quantize=(operator,)
            )
            quantizer.process()
            model = quantizer.model.model
        for node in model.graph.node:  # these quote the paths of the exporting machine
            node.ClearField("metadata_props")
            node.ClearField("doc_string")
        model.graph.ClearField("metadata_props")
        model.graph.ClearField("value_info")
        graph = target / self.graph_name
        graph.parent.mkdir(parents=True)
        onnx.save(model, graph, save_as_external_data=True, location=f"{graph.name}_data")

        manifest = read_json(source / MANIFEST)
        settings = {"max_input_tokens": manifest["max_input_tokens"]} | ({} if self.bits == 8 else {"dtypes": ["q4"]})
        if "score_bias" in manifest:
            settings["score_bias"] = manifest["score_bias"]["offsets"]
        write_json(target / "config.json", {"decision2": settings})
        for path in source.glob("tokenizer*"):
            shutil.copy(path, target)

    def runner(self, source: Path, target: Path) -> Runner:
        return _OnnxRunner(target, target / self.graph_name)


def row_inputs(row: Row) -> dict[str, Any]:
    values = [row.ids, [1] * len(row.ids), row.read_at[-1], row.read_at[:-1]]
    return {name: numpy.array([value], dtype=numpy.int64) for name, value in zip(_INPUTS, values, strict=True)}


class _OnnxRunner(Runner):
    def __init__(self, folder: Path, graph: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        super().__init__(Decision2Prompts(folder), onnxruntime.InferenceSession(graph, options))
        self.score_offsets = read_json(folder / "config.json")["decision2"].get("score_bias", {})

    def _run_rows(self, rows: list[Row]) -> list[torch.Tensor]:
        """The head is inside the graph, so no hidden states come out."""
        return [torch.empty(0) for _ in rows]

    def _logits(self, row: Row, hidden: torch.Tensor) -> torch.Tensor:
        logits = torch.from_numpy(self.backbone.run(None, row_inputs(row))[0][0]).double()
        offsets = self.score_offsets.get(str(len(row.keys))) if row.type == "score" else None
        return logits + torch.tensor(offsets or 0.0, dtype=torch.float64)
