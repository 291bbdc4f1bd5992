"""Writes a random-weight package with the size and layout of a published model, for measuring speed and fidelity."""

import argparse
import lzma
import shutil
from dataclasses import replace
from pathlib import Path

import checkout
import outliers
from reference.configs import (
    DeltaNetShape,
    Shape,
    TowerShape,
    qwen3_config,
    qwen35_config,
    vision_language_config,
    with_layers,
)
from reference.json_files import JsonObject, read_json
from reference.manifest import MANIFEST
from reference.packages import Decision2Package, Decision3Package
from reference.random_weights import RandomTensor

# Qwen3.5-0.8B, which is the base of Eos and d3-lite. d3-edge keeps half of its layers.
SMALL_QWEN35 = qwen35_config(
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
)
SMALL_TOWER = TowerShape(depth=12, hidden_size=768, intermediate_size=3072, num_heads=12)


def enlarge_embedding(tensor: RandomTensor) -> RandomTensor:
    """Gives tokens the size of what a layer adds to them. Beside the small embedding that a tied readout needs, random
    layers magnify rounding so much that even 8-bit weights alone are too coarse for `auto`."""
    return replace(tensor, deviation=0.5) if tensor.name.endswith("embed_tokens.weight") else tensor


def decision3_package(name: str, text: JsonObject) -> Decision3Package:
    return Decision3Package(name, vision_language_config(text, SMALL_TOWER), adjust=enlarge_embedding)


def with_outliers(package: Decision3Package) -> Decision3Package:
    name = f"{package.name}-outliers"
    return replace(package, name=name, adjust=lambda tensor: outliers.plant(package.adjust(tensor)))


PACKAGES: dict[str, Decision2Package | Decision3Package] = {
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
        adjust=enlarge_embedding,
    ),
    "eos": Decision2Package("Random-Eos-0.8B", SMALL_QWEN35, row_limit=16384, adjust=enlarge_embedding),
    "d3-edge": decision3_package("random-d3-edge", with_layers(SMALL_QWEN35, "DDADDADDAAAA")),
    "d3-lite": decision3_package("random-d3-lite", SMALL_QWEN35),
}


def write_tokenizer(folder: Path, *, with_media: bool) -> None:
    """Kai's tokenizer serves d3 too: it has the media tokens, and cuts English into about as many tokens as d3's."""
    text_only = checkout.ROOT / "tests/models/decision2-qwen3"
    tiny = checkout.ROOT / "tests/models3/d3-noncausal" if with_media else text_only
    # This config names no token's id, so it suits any vocabulary.
    shutil.copyfile(text_only / "tokenizer_config.json", folder / "tokenizer_config.json")
    if with_media:
        shutil.copyfile(tiny / "chat_template.jinja", folder / "chat_template.jinja")
    if compressed := checkout.find_data("tokenizers/kai.tokenizer.json.xz"):
        (folder / "tokenizer.json").write_bytes(lzma.decompress(compressed.read_bytes()))
    else:
        print("DECISOR_DATA holds no tokenizer of Kai's; using a tiny one, which makes more tokens of the same text")
        shutil.copyfile(tiny / "tokenizer.json", folder / "tokenizer.json")


def write(package: Decision2Package | Decision3Package, folder: Path) -> None:
    write_tokenizer(folder, with_media=isinstance(package, Decision3Package))
    package.write(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=PACKAGES)
    parser.add_argument("out", type=Path, help="a folder that is empty or does not exist yet")
    parser.add_argument(
        "--outliers", action="store_true", help=f"plant {outliers.GAIN}x outlier channels in text and vision layers"
    )
    arguments = parser.parse_args()
    out: Path = arguments.out
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        parser.error(f"{out} is not an empty folder; remove it or name another")
    package = PACKAGES[arguments.shape]
    if arguments.outliers:
        if not isinstance(package, Decision3Package):
            parser.error("--outliers needs one of the d3 shapes")
        package = with_outliers(package)

    out.mkdir(parents=True, exist_ok=True)
    write(package, out)
    print(f"{out}: {read_json(out / MANIFEST)['parameters']['loaded']:,} parameters")


if __name__ == "__main__":
    main()
