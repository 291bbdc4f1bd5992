"""A user of the mock hub, and the package that it serves."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mock_hub import MockHub, etag_of, read_folder

MODELS = Path(__file__).resolve().parents[1] / "models"
NAME = "acme/tiny"
FILES = read_folder(MODELS / "decision2-qwen3")
WEIGHTS = "backbone/model.safetensors"
EXTRAS = {"README.md": b"# Tiny\n", "modeling.py": b"raise SystemExit\n", "onnx/model.onnx": b"\0" * 64}

Program = Callable[..., "subprocess.CompletedProcess[str]"]


class User:
    """Runs the program with a home and caches of its own, and the mock as its hub."""

    def __init__(self, decisor: Program, hub: MockHub, folder: Path) -> None:
        self.decisor = decisor
        self.home = folder / "home"
        self.cache = folder / "hub"
        self.repository = self.cache / "models--acme--tiny"
        self.blob = self.repository / "blobs" / etag_of(WEIGHTS, FILES[WEIGHTS])
        self.partial = self.blob.with_suffix(".incomplete")
        self.request = folder / "request.json"
        self.request.write_text(json.dumps(json.loads((MODELS / "requests.json").read_bytes())["damaged-order"]))
        unset = ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_DISABLE_IMPLICIT_TOKEN"]
        self.env = dict.fromkeys([*unset, "HUGGINGFACE_HUB_CACHE"], "") | {
            "HF_ENDPOINT": hub.url,
            "HF_HOME": str(self.home),
            "HF_HUB_CACHE": str(self.cache),
            "DECISOR_CACHE": str(folder / "decisor"),
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "*",
        }

    def run(self, *arguments: str, **options: Any) -> subprocess.CompletedProcess[str]:
        return self.decisor(*arguments, env=self.env, **options)

    def pull(self, *arguments: str) -> Path:
        return Path(self.run("pull", *(arguments or [NAME])).stdout.strip())

    def pull_failure(self, name: str = NAME, status: int = 1, **options: Any) -> str:
        result = self.run("pull", name, status=status, **options)
        assert result.stdout == ""
        return result.stderr

    def ask(self, name: str = NAME) -> Any:
        return json.loads(self.run("ask", "-m", name, "--request", str(self.request), "--json").stdout)["answers"]

    def ask_failure(self) -> str:
        return self.run("ask", "-m", NAME, "--request", str(self.request), status=1).stderr

    def leave_partial(self, content: bytes) -> None:
        self.partial.parent.mkdir(parents=True)
        self.partial.write_bytes(content)
