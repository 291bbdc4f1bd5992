"""The instruction sets that this CPU has, and how the peers are held to the lesser ones."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import checkout
import program
from contenders import ENGINES, ONNX_RUNTIME, OPENVINO, Settings
from peers import llama

# oneDNN's name for a level, and the peers that can be held to it. The llama.cpps would need a build for each.
_HOLDS = {
    "avx2": ("AVX2", ENGINES - {ONNX_RUNTIME}),
    "avxvnni": ("AVX2_VNNI", frozenset({OPENVINO})),
    "avx512bw": ("AVX512_CORE", frozenset({OPENVINO})),
    "avx512": ("AVX512_CORE_BF16", frozenset({OPENVINO})),
}
_INSPECT = [str(checkout.BUILD / "decisor"), "inspect", str(checkout.ROOT / "tests/models/stock-llama"), "--json"]


def best() -> str:
    return str(json.loads(program.output_of(_INSPECT))["isa"])


def lesser() -> list[str]:
    def runs(level: str) -> bool:
        return subprocess.run([*_INSPECT, "--isa", level], capture_output=True, check=False).returncode == 0

    top = best()
    return [level for level in _HOLDS if level != top and runs(level)]


@contextmanager
def peers_held(settings: Settings) -> Iterator[Settings]:
    """To the settings' level, in the processes that are started meanwhile."""
    with mock.patch.dict(os.environ):
        llama.build(settings.work, avx2_only=settings.isa == "avx2")
        if settings.isa in lesser():
            name, engines = _HOLDS[settings.isa]
            os.environ.update(ONEDNN_MAX_CPU_ISA=name, OV_CPU_MAX_ISA=name)
            os.environ.update(ATEN_CPU_CAPABILITY="avx2", MKL_ENABLE_INSTRUCTIONS="AVX2")  # PyTorch runs only there
            settings = replace(settings, engines=engines, has_bf16=settings.has_bf16 and "BF16" in name)
        yield settings
