"""Converts a Qwen3.5 Decision 2.0 package with `mlx-lm`, into the layout of the Lux conversion, and runs it there."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mlx.core as mx
import mlx_lm
import numpy
import torch
from safetensors.torch import load_file, save_file

from .json_files import JsonObject, read_json, write_json
from .runner import Decision2Runner, Runner


@dataclass(frozen=True)
class Mlx:
    dtype: str
    bits: int | None = None
    group: int = 64
    nested: bool = True  # the dimensions are in `text_config`
    exception: tuple[str, int, int] | None = None  # the ending of modules with their own bits and group

    def convert(self, source: Path, target: Path) -> None:
        with tempfile.TemporaryDirectory() as staged:
            self._stage(source, Path(staged))
            mlx_lm.convert(
                staged,
                str(target),
                quantize=self.bits is not None,
                q_bits=self.bits,
                q_group_size=self.group,
                dtype=self.dtype,
                quant_predicate=self._choose,
            )
        for path in target.iterdir():
            if not path.name.startswith(("config.json", "model")):
                path.unlink()
        shutil.copytree(source, target / "decision", ignore=shutil.ignore_patterns("backbone"))

    def runner(self, source: Path, target: Path) -> Runner:
        """With every float widened first: MLX would otherwise round each weight to the type of its scale."""
        model, _ = mlx_lm.utils.load_model(target)
        model.set_dtype(mx.float32)

        def backbone(input_ids: torch.Tensor, **_: Any) -> SimpleNamespace:
            hidden = model.language_model.model(mx.array(input_ids.numpy()))
            return SimpleNamespace(last_hidden_state=torch.from_numpy(numpy.array(hidden)))

        runner = Decision2Runner(source, torch.float32)
        runner.backbone = backbone
        return runner

    def _stage(self, source: Path, staged: Path) -> None:
        """mlx-lm reads only stock checkpoints, so the backbone is dressed as one."""
        text = read_json(source / "backbone/config.json")
        outer = {"model_type": "qwen3_5", "tie_word_embeddings": True}
        write_json(staged / "config.json", outer | {"text_config": text} if self.nested else text | outer)
        tensors = {
            f"model.language_model.{name}": tensor
            for shard in source.glob("backbone/*.safetensors")
            for name, tensor in load_file(shard).items()
        }
        save_file(tensors, staged / "model.safetensors")
        for path in source.glob("tokenizer*"):
            shutil.copy(path, staged)

    def _choose(self, path: str, _module: Any) -> bool | JsonObject:
        if self.exception and path.endswith(self.exception[0]):
            return {"bits": self.exception[1], "group_size": self.exception[2]}
        return True
