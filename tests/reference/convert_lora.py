"""Splits a Qwen3.5 Decision 2.0 package as Vega is split: a stock base, and a package with an adapter from `peft`."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import peft
import torch
import transformers
from safetensors.torch import load_file, save_file

from .json_files import read_json, write_json
from .manifest import hash_file, seal
from .runner import Decision2Runner, Runner, load_model

BASE = {"repository": "tiny/base", "revision": "ba5e" * 10}


def base_folder(target: Path) -> Path:
    return target.with_name(f"{target.name}-base")


@dataclass(frozen=True)
class Lora:
    rank: int
    alpha: int

    def convert(self, source: Path, target: Path) -> None:
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("backbone"))
        base = base_folder(target)
        _write_base(source, base)
        backbone = _load_base(base)
        targets = {
            name: [module.in_features, module.out_features]
            for name, module in backbone.named_modules()
            if isinstance(module, torch.nn.Linear)
        }
        in_base = sum(parameter.numel() for parameter in backbone.parameters())
        torch.manual_seed(0)
        settings = peft.LoraConfig(
            r=self.rank, lora_alpha=self.alpha, target_modules=list(targets), init_lora_weights=False
        )
        peft.get_peft_model(backbone, settings).save_pretrained(target / "adapter", save_embedding_layers=False)
        (target / "adapter/README.md").unlink()
        _update(target / "adapter/adapter_config.json", base_model_name_or_path=None, target_modules=list(targets))

        contract = {
            "rank": self.rank,
            "alpha": self.alpha,
            "target_modules": list(targets),
            "target_dimensions": targets,
            "source_kind": "posttrained",
            "source_fingerprint": {"files_sha256": {path.name: hash_file(path) for path in sorted(base.iterdir())}},
            "base_revision": BASE["revision"],
        }
        adapter = {"config": "adapter/adapter_config.json", "weights": ["adapter/adapter_model.safetensors"]}
        _update(
            target / "decision_config.json",
            checkpoint_format="peft-lora/1",
            lora=contract,
            text_parameter_count=in_base,
        )
        _update(target / "config.json", backbone=BASE, adapter=adapter, runtime_family="decision2-qwen-adapter")
        seal(target)

    def runner(self, source: Path, target: Path) -> Runner:
        runner = Decision2Runner(source, torch.float32)
        runner.backbone = peft.PeftModel.from_pretrained(_load_base(base_folder(target)), target / "adapter").eval()
        return runner


def _update(path: Path, **fields: object) -> None:
    write_json(path, read_json(path) | fields)


def _write_base(source: Path, base: Path) -> None:
    """With a tensor and a file that the package never uses, as the real base has."""
    base.mkdir()
    text = read_json(source / "backbone/config.json") | {"dtype": "bfloat16"}
    write_json(base / "config.json", {"model_type": "qwen3_5", "text_config": text, "tie_word_embeddings": True})
    write_json(base / "generation_config.json", {"do_sample": True})
    tensors = {
        f"model.language_model.{name}": tensor.bfloat16()
        for shard in source.glob("backbone/*.safetensors")
        for name, tensor in load_file(shard).items()
    }
    save_file(tensors | {"mtp.norm.weight": torch.zeros(text["hidden_size"])}, base / "model.safetensors")


def _load_base(base: Path) -> torch.nn.Module:
    backbone: torch.nn.Module = load_model(transformers.AutoModelForCausalLM, base, torch.float32).model
    return backbone
