"""Regenerates tests/models3/: the tiny packages with a vision tower, the requests, and Transformers' FP32 answers.

Run it from tests/ as `python -m reference.make_models3`.
"""

import argparse
import shutil
import string
from pathlib import Path

import torch

from .configs import DeltaNetShape, Shape, TowerShape, qwen35_config, vision_language_config, with_layers
from .decision3 import Decision3Runner
from .json_files import JsonObject
from .make_models import TRAP_TEXT, expected_entry, write_line_per_member
from .packages import Decision3Package, StockPackage
from .prompts import LETTER_PAIRS, stock_question_text, stock_state_text
from .questions import read_questions
from .sample_media import image_url, video_url
from .sample_requests import REQUESTS
from .tiny_tokenizers import TinyTokenizer

TOKENIZER = TinyTokenizer("qwen35", with_codes=True, with_media=True)
AVERAGED = "damaged-order"  # the request that is also answered with both orders of the options


def tiny_config(layers: str, hidden: int, head_dim: int, tower: TowerShape) -> JsonObject:
    text = qwen35_config(Shape(816, hidden, 48, len(layers), 2, 1, head_dim), DeltaNetShape(1, 2, 16, 16))
    # With so few frequencies, the published base would leave the third axis almost still.
    text["rope_parameters"]["rope_theta"] = 100
    return vision_language_config(with_layers(text, layers), tower)


# TowerShape: blocks, hidden, MLP, heads, learned positions.
MODELS: dict[str, Decision3Package | StockPackage] = {
    "d3-noncausal": Decision3Package(
        "tiny-d3-noncausal",
        tiny_config("DDADA", 64, 32, TowerShape(2, 48, 80, 2, 64)),
        {"base_model": "décor/none", "revision": "0" * 40},
        seed=11,
    ),
    "d3-bidir": Decision3Package(
        "tiny-d3-bidir",
        tiny_config("DADA", 32, 64, TowerShape(2, 32, 64, 2, 2304)),
        {
            "attention_mode": "prefix_bidir",
            "prompt_layout": "header-v1",
            "temperature_by_questions": {"max_questions": [1, 3], "temperature": [1.4, 0.8, 1.15]},
            "validated_length": 2048,
        },
        prefix="model.",
        shards=2,
        seed=12,
    ),
    "d3-prefix-causal": Decision3Package(
        "tiny-d3-prefix-causal",
        tiny_config("ADA", 32, 32, TowerShape(1, 32, 48, 1, 36)),
        {"attention_mode": "prefix_causal", "temperature": 1.3},
        shards=None,
        seed=13,
    ),
    "d3-causal": Decision3Package(
        "tiny-d3-causal",
        tiny_config("DAA", 32, 32, TowerShape(1, 32, 32, 2, 16)),
        {"attention_mode": "causal", "max_length": 4096},
        shards=None,
        seed=14,
    ),
    "stock-vision": StockPackage(
        tiny_config("DADA", 32, 32, TowerShape(1, 32, 32, 2, 25))
        | {"architectures": ["Qwen3_5ForConditionalGeneration"]},
        "BF16",
        seed=15,
    ),
}


def make_requests() -> dict[str, JsonObject]:
    order = REQUESTS["damaged-order"]
    log = REQUESTS["long-state"]
    three, one = order["questions"], {"route": order["questions"]["route"]}
    two = {name: three[name] for name in ("receipt", "urgency")}
    reused = ["structured-state", "noul-sides", "aliases", "eighty-options", "identical-questions", "special-tokens"]
    reused += ["mixed-scripts", "empty-state", "ends-in-space", "ends-in-newline"]
    small = image_url("png", 64, 48, seed=1)
    several = [small, image_url("jpeg", 150, 201, seed=2), small, image_url("webp", 330, 90, seed=3)]
    odd_clip = video_url(112, 80, frames=25, fps=10, seed=5)
    short_clip = video_url(64, 96, frames=3, fps=30, seed=6)
    return {
        "damaged-order": order,
        "one-question": {"state": order["state"], "questions": one},
        "long-state": {"state": log["state"], "questions": dict(list(log["questions"].items())[1:])},
        **{name: REQUESTS[name] for name in reused},
        "literal-pads": {"state": "<|vision_start|><|image_pad|><|image_pad|> or <|video_pad|>", "questions": two},
        "one-image": {"state": "The photo shows the order.", "images": [small], "questions": three},
        "several-images": {"state": "Four photos.", "images": several, "questions": two},
        "large-image": {"state": "", "images": [image_url("png", 500, 300, seed=4)], "questions": one},
        "video": {"state": "The clip shows the order.", "videos": [odd_clip], "questions": three},
        "images-and-videos": {
            "state": {"order": 12},
            "videos": [short_clip, odd_clip],
            "images": several[:2],
            "questions": two,
        },
    }


def training_text(requests: dict[str, JsonObject]) -> list[str]:
    codes = [*string.ascii_uppercase, *LETTER_PAIRS]
    return [TRAP_TEXT] * 40 + [
        stock_state_text(request["state"]) + stock_question_text(question, codes)
        for request in requests.values()
        for question in read_questions(request).values()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", nargs="?", type=Path, default=Path(__file__).resolve().parents[1] / "models3")
    out: Path = parser.parse_args().out
    torch.set_num_threads(1)  # the order of sums, and so the last digits, must not depend on the core count

    out.mkdir(parents=True, exist_ok=True)
    requests = make_requests()
    write_line_per_member(out / "requests.json", requests)
    for name, package in MODELS.items():
        folder = out / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        TOKENIZER.write(folder, training_text(requests))
        package.write(folder)
        runner = Decision3Runner(folder)
        expected = {title: expected_entry(runner.answer(request)) for title, request in requests.items()}
        averaged = runner.answer(requests[AVERAGED], average_orders=True)
        expected[AVERAGED]["averaged"] = expected_entry(averaged)
        write_line_per_member(out / f"{name}.expected.json", expected)
        print(f"wrote {folder}")


if __name__ == "__main__":
    main()
