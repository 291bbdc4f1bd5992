"""Random-weight packages with the sizes and layouts of the published models."""

from dataclasses import replace

import checkout  # noqa: F401 - makes `reference` importable
from reference.configs import (
    DeltaNetShape,
    Shape,
    TowerShape,
    qwen3_config,
    qwen35_config,
    vision_language_config,
    with_layers,
)
from reference.json_files import JsonObject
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
