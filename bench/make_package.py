"""Writes a random-weight package with the size and layout of a published model, for measuring speed and memory."""

import argparse
import lzma
import shutil
from pathlib import Path

import checkout
from reference.configs import DeltaNetShape, Shape, qwen3_config, qwen35_config
from reference.json_files import read_json
from reference.manifest import MANIFEST
from reference.packages import Decision2Package

PACKAGES = {
    "kai": Decision2Package(
        "Random-Kai-0.6B",
        qwen3_config(
            Shape(
                vocab_size=151936,
                hidden_size=1024,
                intermediate_size=3072,
                num_hidden_layers=28,
                num_attention_heads=16,
                num_key_value_heads=8,
                head_dim=128,
            )
        ),
        row_limit=8192,
        score_offsets=[0.1, 0.2, 0.0, -0.1, -0.2],
    ),
    "eos": Decision2Package(
        "Random-Eos-0.8B",
        qwen35_config(
            Shape(
                vocab_size=248320,
                hidden_size=1024,
                intermediate_size=3584,
                num_hidden_layers=24,
                num_attention_heads=8,
                num_key_value_heads=2,
                head_dim=256,
            ),
            DeltaNetShape(
                linear_num_key_heads=16, linear_num_value_heads=16, linear_key_head_dim=128, linear_value_head_dim=128
            ),
        ),
        row_limit=16384,
    ),
}


def write_tokenizer(folder: Path) -> None:
    tiny = checkout.ROOT / "tests/models/decision2-qwen3"
    shutil.copyfile(tiny / "tokenizer_config.json", folder / "tokenizer_config.json")
    if compressed := checkout.find_data("tokenizers/kai.tokenizer.json.xz"):
        (folder / "tokenizer.json").write_bytes(lzma.decompress(compressed.read_bytes()))
    else:
        print("DECISOR_DATA holds no tokenizer of Kai's; using a tiny one, which makes more tokens of the same text")
        shutil.copyfile(tiny / "tokenizer.json", folder / "tokenizer.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=PACKAGES)
    parser.add_argument("out", type=Path, help="a folder that is empty or does not exist yet")
    arguments = parser.parse_args()
    out: Path = arguments.out
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        parser.error(f"{out} is not an empty folder; remove it or name another")

    out.mkdir(parents=True, exist_ok=True)
    write_tokenizer(out)
    PACKAGES[arguments.shape].write(out)
    print(f"{out}: {read_json(out / MANIFEST)['parameters']['loaded']:,} parameters")


if __name__ == "__main__":
    main()
