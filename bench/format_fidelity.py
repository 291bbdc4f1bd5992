"""Measures how far the integer kernels move each weight format from its own `f32`, with outlier channels planted.

A small random model is converted by each format's own writer. The yardstick is how far `q8` moves the float original.
A distance is the mean over questions of the largest difference in a probability.
Needs tests/reference/requirements.txt.
"""

import argparse
import contextlib
import os
import random
import shutil
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import checkout
import library
import outliers
import torch
from probabilities import Probabilities, largest_difference, probabilities_of
from reference.configs import DeltaNetShape, Shape, qwen3_config, qwen35_config
from reference.convert_compressed import Compressed
from reference.convert_lora import BASE, Lora, base_folder
from reference.convert_mlx import Mlx
from reference.convert_onnx import Onnx
from reference.json_files import JsonObject
from reference.make_formats import write_original
from reference.packages import Decision2Package
from reference.sample_requests import REQUESTS
from shapes import enlarge_embedding

LIMIT = 2.0
SHAPE = Shape(576, 512, 1024, 4, 8, 8, 64)
CONFIGS = {"Qwen3": qwen3_config(SHAPE), "Qwen3.5": qwen35_config(SHAPE, DeltaNetShape(4, 8, 64, 64, 2))}
RATES = ("re:.*in_proj_[ab]$",)
FORMATS: dict[str, dict[str, Compressed | Mlx | Onnx | Lora]] = {
    "Qwen3": {
        "ONNX 8-bit": Onnx(dynamo=False, symmetric=False),
        "ONNX 8-bit, symmetric": Onnx(dynamo=False, symmetric=True),
        "ONNX 4-bit": Onnx(dynamo=False, symmetric=False, bits=4),
    },
    "Qwen3.5": {
        "MLX 4-bit": Mlx("bfloat16", 4),
        "MLX 8-bit": Mlx("bfloat16", 8),
        "int4, asymmetric": Compressed("W4A16_ASYM", ignore=RATES),
        "int4, symmetric": Compressed("W4A16", ignore=RATES),
        "FP8": Compressed("FP8_DYNAMIC", ignore=RATES),
        "NVFP4": Compressed("NVFP4", ignore=RATES),
        "LoRA": Lora(rank=16, alpha=2),
    },
}


def make_requests(count: int) -> list[JsonObject]:
    """The same three questions about states of random words."""
    words = " ".join(request["state"] for request in REQUESTS.values() if isinstance(request["state"], str)).split()
    vocabulary = sorted(set(words))
    draw = random.Random(0)
    questions = REQUESTS["damaged-order"]["questions"]
    return [{"state": " ".join(draw.choices(vocabulary, k=12)), "questions": questions} for _ in range(count)]


def make_original(folder: Path, architecture: str, *, in_columns: bool) -> None:
    plant = partial(outliers.plant, is_qwen35=architecture == "Qwen3.5", in_columns=in_columns)
    package = Decision2Package(
        "Outliers", CONFIGS[architecture], row_limit=2048, adjust=lambda tensor: plant(enlarge_embedding(tensor))
    )
    folder.mkdir(parents=True)
    write_original(package, folder)


def convert(conversion: Compressed | Mlx | Onnx | Lora, original: Path, folder: Path) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        conversion.convert(original, folder)
    if isinstance(conversion, Lora):
        repository = Path(os.environ["HF_HUB_CACHE"], "models--" + BASE["repository"].replace("/", "--"))
        shutil.move(base_folder(folder), repository / "snapshots" / BASE["revision"])


def distance(arguments: argparse.Namespace, folder: Path) -> tuple[float, str]:
    """And the precision that `auto` picks. `q8` means what `auto` does, except that it never falls back to `f32`."""

    def opened(precision: str) -> contextlib.closing[library.Model]:
        return contextlib.closing(
            library.Model(arguments.library, str(folder), precision, arguments.isa, arguments.threads)
        )

    def answers(precision: str) -> list[Probabilities]:
        with opened(precision) as model:
            responses = [model.ask(request) for request in make_requests(arguments.requests)]
        return [probabilities_of(answer) for response in responses for answer in response["answers"].values()]

    mean = statistics.mean(map(largest_difference, answers("f32"), answers("q8")))
    with opened("auto") as model:
        return mean, model.describe()["precision"]


def measure(arguments: argparse.Namespace, work: Path) -> float:
    """Returns the largest ratio."""
    ratios = []
    print(f"{'format':28} {'auto':5} {'distance':>8} {'ratio':>6}")
    for architecture, conversions in FORMATS.items():
        original = work / architecture
        if not original.exists():
            make_original(original, architecture, in_columns=arguments.in_columns)
        yardstick, precision = distance(arguments, original)
        print(f"{architecture + ', float':28} {precision:5} {yardstick:8.4f}", flush=True)
        for name, conversion in conversions.items():
            if not (work / name).exists():
                convert(conversion, original, work / name)
            found, precision = distance(arguments, work / name)
            ratios.append(found / yardstick)
            print(f"  {name:26} {precision:5} {found:8.4f} {ratios[-1]:6.2f}", flush=True)
    return max(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--in-columns", action="store_true", help="divide the outliers' weight columns by their gain")
    parser.add_argument("--requests", type=int, default=50, help="each has three questions")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the packages here, and use them again")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--isa")
    parser.add_argument("--library", type=Path, default=checkout.BUILD / "libdecisor.so")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        work = (arguments.keep or Path(scratch)) / ("in-columns" if arguments.in_columns else "whole")
        os.environ.update(DECISOR_CACHE=f"{scratch}/cache", HF_HUB_CACHE=str(work / "hub"), HF_HUB_OFFLINE="1")
        worst = measure(arguments, work)
    sys.exit(f"a ratio is over {LIMIT}" if worst > LIMIT else None)


if __name__ == "__main__":
    main()
