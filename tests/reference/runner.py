"""Answers requests with Transformers: the numbers that Decisor is held to."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file
from torch.nn import functional

from .json_files import JsonObject, read_json
from .prompts import Decision2Prompts, Encoding, Row, StockPrompts, is_decision2

PAD_MULTIPLE = 8

Engine = Callable[[list[Row]], list[Any]]  # gives each row's final hidden states at its `read_at`


@dataclass(frozen=True)
class Result:
    encoding: Encoding
    probabilities: dict[str, dict[str, float]]  # question id -> option key -> probability


class Runner(ABC):
    def __init__(self, prompts: Decision2Prompts | StockPrompts, backbone: Any) -> None:
        self.prompts = prompts
        self.backbone = backbone

    def answer(self, request: JsonObject, *, batched: bool = False, engine: Engine | None = None) -> Result:
        """With `batched`, the rows run as one right-padded batch, as in the authors' runtime; else one at a time.

        An `engine` runs the backbone in place of Transformers.
        """
        encoding = self.prompts.encode(request)
        rows = {name: row for name, row in encoding.rows.items() if row.ids}
        probabilities = {name: {row.keys[0]: 1.0} for name, row in encoding.rows.items()}
        with torch.inference_mode():
            run = engine or (self._run_batch if batched and rows else self._run_rows)
            hidden = run(list(rows.values()))
            for (name, row), states in zip(rows.items(), hidden, strict=True):
                logits = self._logits(row, torch.as_tensor(states).float())
                probabilities[name] = dict(zip(row.keys, logits.softmax(0).tolist(), strict=True))
        return Result(encoding, probabilities)

    @abstractmethod
    def _logits(self, row: Row, hidden: torch.Tensor) -> torch.Tensor:
        """From the FP32 hidden states at `row.read_at` to one logit per option, in double and ready for softmax."""

    def _run_rows(self, rows: list[Row]) -> list[torch.Tensor]:
        return [
            self.backbone(input_ids=torch.tensor([row.ids]), use_cache=False).last_hidden_state[0, row.read_at]
            for row in rows
        ]

    def _run_batch(self, rows: list[Row]) -> list[torch.Tensor]:
        width = math.ceil(max(len(row.ids) for row in rows) / PAD_MULTIPLE) * PAD_MULTIPLE
        ids = torch.tensor([row.ids + [0] * (width - len(row.ids)) for row in rows])
        mask = torch.tensor([[int(position < len(row.ids)) for position in range(width)] for row in rows])
        hidden = self.backbone(input_ids=ids, attention_mask=mask, use_cache=False).last_hidden_state
        return [states[row.read_at] for row, states in zip(rows, hidden, strict=True)]


class Decision2Runner(Runner):
    def __init__(self, folder: Path, dtype: torch.dtype) -> None:
        super().__init__(Decision2Prompts(folder), load_model(transformers.AutoModel, folder / "backbone", dtype))
        manifest = read_json(folder / "MODEL_MANIFEST.json")
        self.head = load_file(folder / "decision_head.safetensors")
        self.score_offsets = manifest["score_bias"]["offsets"] if manifest.get("score_bias") else {}
        self.temperatures = {}
        if manifest.get("calibration"):
            self.temperatures = read_json(folder / manifest["calibration"]["file"])["temperature_by_type"]

    def _logits(self, row: Row, hidden: torch.Tensor) -> torch.Tensor:
        candidates = self._norm("candidate_norm", hidden[:-1])
        query = self._norm("query_norm", hidden[-1])
        keys = self._linear("key", candidates)
        bilinear = keys @ self._linear("query", query) / math.sqrt(keys.shape[1])
        mixed = functional.gelu(self._linear("candidate_mlp", candidates) + self._linear("query_mlp", query))
        logits = (bilinear + self._linear("scalar", mixed)[:, 0]).double()

        offsets = self.score_offsets.get(str(len(row.keys)))
        if row.type == "score" and offsets:
            logits += torch.tensor(offsets, dtype=torch.float64)
        return logits / float(self.temperatures.get(row.type, 1.0))

    def _norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, x.shape[-1:], self.head[f"{name}.weight"], self.head[f"{name}.bias"], eps=1e-5)

    def _linear(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(x, self.head[f"{name}.weight"], self.head.get(f"{name}.bias"))


class StockRunner(Runner):
    def __init__(self, folder: Path, dtype: torch.dtype) -> None:
        prompts = StockPrompts(folder)
        model = load_model(transformers.AutoModelForCausalLM, folder, dtype)
        super().__init__(prompts, model.model)
        self.readout: torch.Tensor = model.lm_head.weight.detach()[list(prompts.code_ids.values())].float()

    def _logits(self, row: Row, hidden: torch.Tensor) -> torch.Tensor:
        return (self.readout[: len(row.keys)] @ hidden[0]).double()


def load_runner(folder: Path, dtype: torch.dtype = torch.float32) -> Runner:
    return Decision2Runner(folder, dtype) if is_decision2(folder) else StockRunner(folder, dtype)


def load_model(auto_class: Any, folder: Path, dtype: torch.dtype) -> Any:
    """A compressed-tensors model is decoded by that library, and its activations are left unrounded."""
    is_compressed = "quantization_config" in read_json(folder / "config.json")
    decoding = {"quantization_config": transformers.CompressedTensorsConfig(dequantize=True)} if is_compressed else {}
    model, report = auto_class.from_pretrained(
        folder, dtype=dtype, attn_implementation="sdpa", output_loading_info=True, **decoding
    )
    for module in model.modules() if is_compressed else ():
        module.quantization_enabled = False
    # Transformers would fill a missing tensor with random numbers and go on.
    if report["missing_keys"]:
        raise ValueError(f"{folder}: missing tensors {sorted(report['missing_keys'])}")
    return model.eval()
