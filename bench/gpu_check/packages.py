"""Writes random-weight packages in seconds, with the standard library alone."""

import array
import functools
import math
import random
import shutil
from dataclasses import dataclass, fields, replace
from pathlib import Path

from checkout import ROOT
from reference.json_files import read_json
from reference.packages import Decision2Package, Decision3Package
from reference.random_weights import RandomTensor

_POOL_SIZE = 1 << 17


@functools.cache
def _pool(mean: float, deviation: float, dtype: str) -> memoryview:
    generator = random.Random(0)
    values = array.array("f", (generator.gauss(mean, deviation) for _ in range(_POOL_SIZE)))
    return memoryview(values) if dtype == "F32" else memoryview(array.array("H", values.tobytes())[1::2])


@dataclass(frozen=True)
class _PooledTensor(RandomTensor):
    """Each row is a stretch of one pool of normal numbers, from a random start."""

    def _draw(self, dtype: str, seed: int) -> bytes:
        pool, generator = _pool(self.mean, self.deviation, dtype), random.Random(f"{seed} {self.name}")
        rows = self.shape[0] if len(self.shape) > 1 else 1
        width = math.prod(self.shape) // rows
        starts = (generator.randrange(_POOL_SIZE - width) for _ in range(rows))
        return b"".join(pool[start : start + width] for start in starts)


def write(package: Decision2Package | Decision3Package, folder: Path) -> None:
    """With the tokenizer of a tiny package of the same family."""
    adjust = package.adjust

    def pooled(tensor: RandomTensor) -> RandomTensor:
        adjusted = adjust(tensor)
        return _PooledTensor(*(getattr(adjusted, field.name) for field in fields(adjusted)))

    tiny = ROOT / "tests/models/decision2-qwen3"
    if isinstance(package, Decision3Package):
        tiny = ROOT / "tests/models3/d3-noncausal"
        decision = read_json(tiny / "decision_config.json")
        package = replace(package, codes=dict(zip(decision["codes"], decision["token_ids"], strict=True)))
    folder.mkdir(parents=True)
    for name in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        shutil.copyfile(tiny / name, folder / name)
    replace(package, adjust=pooled).write(folder)
