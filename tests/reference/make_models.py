"""Regenerates tests/models/: the tiny packages, the requests, and the answers that Transformers gives in FP32.

Run it from tests/ as `python -m reference.make_models`.
"""

import argparse
import json
import shutil
import string
from pathlib import Path

import torch

from .configs import DeltaNetShape, Shape, llama3_config, llama_config, qwen2_config, qwen3_config, qwen35_config
from .json_files import JsonObject
from .packages import Decision2Package, StockPackage
from .prompts import LETTER_PAIRS, decision2_segments, stock_question_text, stock_state_text
from .questions import read_questions
from .runner import Result, load_runner
from .sample_requests import REQUESTS
from .tiny_tokenizers import TinyTokenizer

# Shape: vocabulary, hidden, MLP, layers, query heads, key-value heads, head size.
# DeltaNetShape: key heads, value heads, key size, value size.
MODELS: dict[str, tuple[TinyTokenizer, Decision2Package | StockPackage]] = {
    "decision2-qwen3": (
        TinyTokenizer("qwen3"),
        Decision2Package(
            "Tiny-Decision2-Qwen3",
            qwen3_config(Shape(576, 64, 96, 3, 4, 2, 32)),
            row_limit=8192,
            head_dim=24,
            score_offsets=[0.25, -0.4, 0.1, 0.35, -0.3],
            seed=1,
        ),
    ),
    "decision2-qwen35": (
        TinyTokenizer("qwen35", with_template=False),
        Decision2Package(
            "Tiny-Decision2-Qwen3.5",
            qwen35_config(Shape(576, 64, 48, 4, 4, 2, 32), DeltaNetShape(2, 4, 16, 32)),
            row_limit=2048,
            head_dim=16,
            shards=2,
            temperatures={"choice": 1.25, "noul": 1.7, "score": 0.8},
            seed=2,
        ),
    ),
    "stock-llama": (
        TinyTokenizer("smollm", with_codes=True),
        StockPackage(llama_config(Shape(800, 96, 112, 2, 3, 1, 32)), "BF16", seed=3),
    ),
    "stock-llama3": (
        TinyTokenizer("llama3", with_codes=True),
        StockPackage(llama3_config(Shape(816, 32, 32, 2, 2, 1, 32)), "BF16", seed=6),
    ),
    "stock-qwen2": (
        TinyTokenizer("qwen2", with_codes=True),
        StockPackage(qwen2_config(Shape(800, 64, 32, 2, 4, 2, 16)), "BF16", seed=7),
    ),
    "stock-qwen3": (
        TinyTokenizer("qwen3", with_codes=True),
        StockPackage(
            qwen3_config(Shape(800, 64, 128, 2, 6, 2, 16))
            | {"architectures": ["Qwen3ForCausalLM"], "dtype": "float16", "tie_word_embeddings": False},
            "F16",
            aligned=False,
            seed=4,
        ),
    ),
    "stock-qwen35": (
        TinyTokenizer("qwen35", with_codes=True),
        StockPackage(
            {
                "architectures": ["Qwen3_5ForConditionalGeneration"],
                "model_type": "qwen3_5",
                "text_config": qwen35_config(
                    Shape(800, 64, 96, 3, 2, 1, 64), DeltaNetShape(2, 6, 32, 16, full_attention_interval=2)
                )
                | {"dtype": "bfloat16"},
                "tie_word_embeddings": True,
            },
            "BF16",
            seed=5,
        ),
    ),
}

# Teaches merges that only a wrong split, or a wrong count of the state's tokens, would bring to light.
TRAP_TEXT = "parcel? \n\nparcel?\n\n\n 2024 IT'S नमस्ते"


def training_text(package: Decision2Package | StockPackage) -> list[str]:
    """The family's own prompts for the sample requests, so that a small vocabulary still gives short rows."""
    codes = [*string.ascii_uppercase, *LETTER_PAIRS]
    texts = [TRAP_TEXT] * 40
    for request in REQUESTS.values():
        for question in read_questions(request).values():
            if isinstance(package, Decision2Package):
                texts += decision2_segments(request["state"], question)
            else:
                texts.append(stock_state_text(request["state"]) + stock_question_text(question, codes))
    return texts


def expected_entry(result: Result) -> JsonObject:
    questions = {
        name: {
            "ids": row.ids,
            "read_at": row.read_at,
            "probabilities": {key: round(value, 8) for key, value in result.probabilities[name].items()},
        }
        for name, row in result.encoding.rows.items()
    }
    return {"input_tokens": result.encoding.input_tokens, "questions": questions}


def write_line_per_member(path: Path, members: JsonObject) -> None:
    lines = (
        f"{json.dumps(name)}:{json.dumps(value, ensure_ascii=False, separators=(',', ':'))}"
        for name, value in members.items()
    )
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", nargs="?", type=Path, default=Path(__file__).resolve().parents[1] / "models")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS), help="the packages to make")
    arguments = parser.parse_args()
    out: Path = arguments.out
    torch.set_num_threads(1)  # the order of sums, and so the last digits, must not depend on the core count

    out.mkdir(parents=True, exist_ok=True)
    write_line_per_member(out / "requests.json", REQUESTS)
    for name in arguments.only:
        tokenizer, package = MODELS[name]
        folder = out / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        tokenizer.write(folder, training_text(package))
        package.write(folder)
        runner = load_runner(folder)
        expected = {title: expected_entry(runner.answer(request)) for title, request in REQUESTS.items()}
        write_line_per_member(out / f"{name}.expected.json", expected)
        print(f"wrote {folder}")


if __name__ == "__main__":
    main()
